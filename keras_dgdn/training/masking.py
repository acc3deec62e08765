"""Hiding pixels from the encoder. The decoder must still give all of them."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.layers import noise
from keras_dgdn.layers.replicas import Tensor

# What the encoder sees in place of a hidden pixel.
HIDDEN = 0.5
# The shares of the images that lose a rectangle, and that lose scattered pixels.
_HOLED, _SCATTERED = 0.6, 0.15


class Masking(keras.layers.Layer):
    """Hides a rectangle whose sides are up to `reach` of the image's, or that share of pixels."""

    def __init__(self, reach: float, seed: int | None, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.reach = reach
        self.generator = noise.Generator(seed)
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        batch, height, width, _ = ops.shape(images)
        kind, *draws = ops.split(noise.uniform((batch, 5, 1, 1), self.generator), 5, axis=1)

        def band(centre: Tensor, size: Tensor, length: int, shape: tuple[int, ...]) -> Tensor:
            places = ((np.arange(length, dtype="float32") + 0.5) / length).reshape(shape)
            return ops.abs(centre - places) < (0.3 + 0.7 * size) * self.reach / 2

        hole = ops.logical_and(
            band(draws[0], draws[1], height, (-1, 1, 1)), band(draws[2], draws[3], width, (-1, 1))
        )
        scattered = noise.uniform((batch, height, width, 1), self.generator) < draws[0] * self.reach
        hidden = ops.logical_or(
            ops.logical_and(hole, kind < _HOLED), ops.logical_and(scattered, kind > 1 - _SCATTERED)
        )
        return ops.where(hidden, HIDDEN, images)
