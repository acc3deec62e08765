"""What lets a model's encoder and decoder serve as plain layers, in a Keras model of any kind."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import keras
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from keras_dgdn import migrating
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.architectures import Stage
from keras_dgdn.models.modelled import Modelled
from keras_dgdn.models.pixel_scale import PixelScale
from keras_dgdn.training.recipes import Recipe


def with_every_gradient(layer: keras.layers.Layer, outputs: Tensor) -> Tensor:
    """Give the outputs a gradient of zero for the weights that only the variational bound uses.

    Keras would otherwise warn of each, when another loss trains the layer.
    """
    weights = (ops.cast(ops.sum(each), outputs.dtype) for each in layer.trainable_weights)
    return outputs + 0.0 * sum(weights)


class Part(keras.layers.Layer):
    """A layer that shares its model's pixel scale, and takes a copy of it when it is saved alone.

    Args:
        stages: Each stage's kernel, pool and shapes.
        recipe: The model's.
        seed: Fixes the initial weights and every draw.
        modelled: What turns the model's images into maps.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        recipe: Recipe,
        seed: int | None,
        modelled: Modelled,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.recipe, self.seed, self.modelled = recipe, seed, modelled
        self._layout = lambda: list(stages)  # Keras would wrap a list, and each tuple in it.

    @property
    def layout(self) -> list[Stage]:
        """Each stage's kernel, pool and shapes."""
        return self._layout()

    def get_config(self) -> dict[str, Any]:
        if self.modelled.backbone:
            raise InputError(
                "Expected the encoder of a model without a backbone. To save one with a backbone, "
                "put the whole model into yours. An ImageVAE gives the codes."
            )
        return {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
            "stages": [list(stage) for stage in self.layout],
            "recipe": dataclasses.asdict(self.recipe),
            "seed": self.seed,
            "pixels": Metadata(self.modelled.pixel_scale.get()).to_properties(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = keras.saving.deserialize_keras_object(config)
        pixels = Metadata.from_properties(config.pop("pixels"), "the layer").preprocessing
        (scale := PixelScale(pixels.image_shape, lambda: None)).set(pixels)
        stages = [
            Stage._make(tuple(each) if isinstance(each, list) else each for each in stage)
            for stage in config.pop("stages")
        ]
        recipe = Recipe(**migrating.recipe(config.pop("recipe")))
        return cls(stages, recipe, modelled=Modelled(scale), **config)
