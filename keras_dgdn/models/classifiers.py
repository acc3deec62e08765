"""What gives a `LabeledVAE`'s answers: the head on the code, or one that reads the patches."""

from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from keras_dgdn.data.images import Grouping
from keras_dgdn.generative.patch_density import SHARPNESS
from keras_dgdn.judging import cross_validation
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning import linear, tags
from keras_dgdn.learning.transductive import fit_transductive
from keras_dgdn.models import heat
from keras_dgdn.models.patches import Patches


class CodeClassifier:
    """The paper's classifier: the head reads the code, and both learn by gradient steps.

    Attributes:
        readout: A layer with any weights that the model does not have otherwise.
        has_heat: Whether `heat` can be called.
        held_out: Any answers that `learn` got by cross-validation.
    """

    readout: Any = None
    held_out: HeldOut | None = None

    def __init__(self, model: Any) -> None:
        self.model = model
        self.has_heat = heat.has_heat(model.encoder)

    def logits(self, batch: Tensor, code: Tensor) -> Tensor:
        """The classes' logits before calibration, for a batch and the code that the head sees."""
        return self.model.head.logits(self.model.head(code))

    def heat(self, batch: Tensor, chosen: Tensor) -> Tensor:
        """What each place adds to the logits, summed over the classes with the weights `chosen`."""
        model = self.model
        code = ops.matmul(chosen, ops.transpose(model.head.linear.kernel))
        maps, scale = model.modelled.for_encoder(batch)
        return heat.class_heat(model.encoder, maps, scale, code)

    def learn(self, inputs: Any, y: Any, weights: Any, grouping: Grouping | None) -> None:
        """Learn whatever needs no gradient steps from the training inputs."""

    def learn_alone(self, images: Any, y: np.ndarray) -> Any:
        """Fit the classifier while the encoder stays as it is, and return the images' inputs."""
        if self.model.targets.are_tags:
            raise InputError("Expected a backbone for `fit_transductive` with `multi_label`.")
        model, inputs = self.model, self.model.modelled.inputs(images, keep=True)
        model.head.linear.set_weights(fit_transductive(model.encode(inputs), y, model.head.classes))
        return inputs


class Readout(keras.layers.Layer):
    """Linear weights for each class: on an image's description, and on one patch for the heat."""

    def __init__(self, size: int, channels: int, classes: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        shapes = {"kernel": (size, classes), "bias": (classes,), "spread": (channels, classes)}
        self.kernel, self.bias, self.spread = (
            self.add_weight(shape, "zeros", trainable=False, name=name)
            for name, shape in shapes.items()
        )
        self.built = True


class PatchClassifier(CodeClassifier):
    """A linear classifier on an image's description, which is solved before any gradient step."""

    def __init__(self, model: Any) -> None:
        self.model, self.patches = model, model.modelled
        self.has_heat = max(model.backbone.patch_shape[:2]) > 1
        sizes = sum(self.patches.widths), model.backbone.channels, model.head.classes
        self.readout = Readout(*sizes, name="readout")

    def logits(self, batch: Tensor, code: Tensor) -> Tensor:
        return ops.matmul(self.patches.describe(batch), self.readout.kernel) + self.readout.bias

    def heat(self, batch: Tensor, chosen: Tensor) -> Tensor:
        residuals, log_surprise, switches = self.patches.places(batch)
        first, channels = sum(self.model.backbone.widths), self.model.backbone.channels
        weights = ops.matmul(chosen, ops.transpose(self.readout.kernel[first:]))
        pooled = ops.reshape(weights[:, :-1], (-1, len(SHARPNESS), channels))
        found = ops.sum(switches * ops.matmul(residuals, ops.transpose(pooled, (0, 2, 1))), axis=2)
        excess = log_surprise - ops.mean(log_surprise, axis=1, keepdims=True)
        found += switches[:, :, 0] * excess * weights[:, -1:]
        spread = ops.matmul(chosen, ops.transpose(self.readout.spread))[:, :, None]
        return self.patches.density.as_map(
            found + ops.matmul(residuals, spread)[:, :, 0] / residuals.shape[1]
        )

    def learn(self, inputs: Any, y: Any, weights: Any, grouping: Grouping | None) -> None:
        model, first = self.model, sum(self.model.backbone.widths)
        spreading = bool(model.recipe.neighbours)
        if model.targets.are_tags:
            solved = tags.solve(inputs, self.patches.widths, y, grouping)
        else:
            solved = cross_validation.solve(
                inputs, self.patches.widths, y, weights, model.head.classes, spreading, grouping
            )
        kernel, bias, self.held_out = solved
        # A summary has no places. Its evidence is given to the patches that would predict it.
        some = inputs[:: max(1, len(inputs) // 2000)]
        region = some[:, -1 - model.backbone.channels : -1]
        penalty = 0.01 * region.var(axis=0).sum() * len(some) + 1e-6
        spread = linear.ridge(region, some[:, :first] @ kernel[:first], penalty)[0]
        self.readout.set_weights([kernel, bias, spread])
        model.head.temperature.assign(1)

    def learn_alone(self, images: Any, y: np.ndarray) -> Any:
        inputs = self.patches.training_inputs(images)
        self.learn(inputs, y, self.model.targets.weights(y, self.model.recipe), None)
        return inputs


def for_model(model: Any) -> CodeClassifier:
    """The classifier that suits what this model models."""
    return (PatchClassifier if isinstance(model.modelled, Patches) else CodeClassifier)(model)
