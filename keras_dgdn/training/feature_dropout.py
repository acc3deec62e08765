"""The distortion of a model on a backbone, whose cached features no change of pixels reaches."""

from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import noise
from keras_dgdn.layers.replicas import Tensor


class FeatureDropout(keras.layers.Layer):
    """Sets a share of each image's channels to their mean, and stretches the rest to match."""

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.rate, self.generator = rate, noise.Generator(seed)

    def call(self, maps: Tensor) -> Tensor:
        draws = noise.uniform((ops.shape(maps)[0], 1, 1, maps.shape[3]), self.generator)
        return (maps - 0.5) * (ops.cast(draws >= self.rate, "float32") / (1 - self.rate)) + 0.5
