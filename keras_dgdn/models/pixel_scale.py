"""The scale of the training pixels, kept among a model's weights."""

from typing import Any

import keras
from keras import ops

from dgdn_runtime.preprocessing import Preprocessing, Shape
from keras_dgdn.layers.replicas import Tensor


class PixelScale(keras.layers.Layer):
    """Holds a `Preprocessing`, so that weight files and checkpoints carry it too."""

    def __init__(self, image_shape: Shape, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.image_shape = image_shape
        start = {"low": 0, "high": 255, "full_scale": 255, "fitted": 0}
        self.low, self.high, self.full_scale, self.fitted = (
            self.add_weight(
                (), keras.initializers.Constant(value), trainable=False, autocast=False, name=name
            )
            for name, value in start.items()
        )
        self.built = True

    def get(self) -> Preprocessing:
        """The stored scale; 0 to 255 until one is set."""
        low, high, full_scale = (float(v.numpy()) for v in (self.low, self.high, self.full_scale))
        return Preprocessing(self.image_shape, low, high, full_scale or None)

    def set(self, preprocessing: Preprocessing) -> None:
        """Store a scale."""
        self.low.assign(preprocessing.low)
        self.high.assign(preprocessing.high)
        self.full_scale.assign(preprocessing.full_scale or 0)
        self.fitted.assign(1)

    def affine(self) -> tuple[Tensor, Tensor]:
        """The factor and offset that take raw pixels to the range 0 to 1."""
        factor = 1 / (self.high - self.low)
        return factor, -self.low * factor

    def to_unit(self, images: Tensor) -> Tensor:
        """Raw pixels on the scale of 0 to 1."""
        return (ops.cast(images, "float32") - self.low) / (self.high - self.low)

    def to_raw(self, pixels: Tensor) -> Tensor:
        """The inverse of `to_unit`."""
        return pixels * (self.high - self.low) + self.low
