"""The floor: a plain Keras CNN with a DGDN encoder's convolutions, and max pooling."""

import keras

import keras_dgdn as dgdn
from keras_dgdn.models.architectures import parse

SHAPES = {"MNIST": (28, 28, 1), "CIFAR-10": (32, 32, 3)}


def plain_twin(model: dgdn.LabeledVAE, normalization: bool) -> keras.Model:
    """Without `normalization`, it is the CNN as it would be served with that folded away."""
    recipe = model.recipe
    layers = [keras.Input(model.image_shape)]
    for stage in parse(model.architecture, model.image_shape):
        filters = stage.map_shape[2]
        layers.append(
            keras.layers.Conv2D(
                filters, stage.kernel, padding=stage.padding, use_bias=not normalization
            )
        )
        if stage.pool > 1:
            layers.append(keras.layers.MaxPooling2D(stage.pool, padding="same"))
        if normalization:
            layers.append(keras.layers.BatchNormalization(scale=False))
        layers.append(keras.layers.Activation(recipe.activation))
    layers.append(keras.layers.Flatten())
    if recipe.code_size:
        layers.append(keras.layers.Dense(recipe.code_size))
    return keras.Sequential([*layers, keras.layers.Dense(len(model.class_names), "softmax")])
