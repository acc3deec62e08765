"""NVIL (Mnih and Gregor, 2014): the paper's gradient for the discrete switches."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import noise, replicas
from keras_dgdn.layers.replicas import Tensor

_DECAY = 0.8
_BASELINE_UNITS = 100


class NVIL(keras.layers.Layer):
    """A score-function gradient, centred by a running mean and by a baseline that sees the image.

    Both come from earlier batches, so that centring leaves the gradient unbiased. The signal is
    then divided by its running deviation where that is above 1.
    """

    def __init__(self, image_shape: Sequence[int], seed: int | None, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        start = keras.initializers.GlorotUniform(noise.derive(seed, 0))
        self.hidden = keras.layers.Dense(
            _BASELINE_UNITS, "tanh", kernel_initializer=start, dtype="float32", name="hidden"
        )
        self.baseline = keras.layers.Dense(
            1, kernel_initializer="zeros", dtype="float32", name="baseline"
        )
        self.size = math.prod(image_shape)
        self.hidden.build((None, self.size))
        self.baseline.build((None, _BASELINE_UNITS))
        self.mean, self.variance = (
            self.add_weight((), "zeros", trainable=False, aggregation="mean", name=name)
            for name in ("mean", "variance")
        )
        self.built = True

    def call(
        self, pixels: Tensor, cost: Tensor, log_probability: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """For each image: a zero whose gradient is the switches', and the baseline's error."""
        cost = ops.stop_gradient(cost)
        deviation = ops.maximum(1.0, ops.sqrt(self.variance))
        expected = self.baseline(self.hidden(ops.reshape(pixels, (-1, self.size))))[:, 0]
        signal = (cost - self.mean) / deviation - expected
        score = log_probability - ops.stop_gradient(log_probability)
        if training:
            mean = replicas.average(ops.mean(cost))
            variance = replicas.average(ops.mean(ops.square(cost - mean)))
            self.mean.assign(_DECAY * self.mean + (1 - _DECAY) * mean)
            self.variance.assign(_DECAY * self.variance + (1 - _DECAY) * variance)
        return ops.stop_gradient(signal) * score, ops.square(signal)
