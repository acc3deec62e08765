"""NVIL (Mnih and Gregor, 2014): the paper's gradient for the discrete switches."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import noise, replicas
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.layers.stochastic_pooling import Pooled

_DECAY = 0.8
_BASELINE_UNITS = 100


class NVIL(keras.layers.Layer):
    """A score-function gradient, centred by a running mean and by a baseline that sees the image.

    Both come from earlier batches, so that centring leaves the gradient unbiased. The baseline
    learns in units of the signal's running deviation.

    With `scaled`, the gradient through the switches' posterior is divided by that deviation, where
    it is above 1. That holds for the KL term as for the score function, or the KL term would swamp
    the rest. The pooling weights keep their exact direction, and the filters get less noise.
    """

    def __init__(
        self, image_shape: Sequence[int], seed: int | None, scaled: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.scaled = scaled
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

    def _deviation(self) -> Tensor:
        return ops.maximum(1.0, ops.sqrt(self.variance))

    def damp(self, drawn: Pooled) -> Pooled:
        """The same draw, whose log-probabilities pass on the share of a gradient that is due."""
        if not self.scaled:
            return drawn

        def damped(value: Tensor) -> Tensor:
            fixed = ops.stop_gradient(value)
            return fixed + (value - fixed) / self._deviation()

        log_q = [damped(place) for place in drawn.log_q]
        return drawn._replace(log_probability=damped(drawn.log_probability), log_q=log_q)

    def call(
        self, pixels: Tensor, cost: Tensor, log_probability: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """For each image: a zero whose gradient is the switches', and the baseline's error."""
        cost = ops.stop_gradient(cost)
        deviation = self._deviation()
        expected = self.baseline(self.hidden(ops.reshape(pixels, (-1, self.size))))[:, 0]
        signal = (cost - self.mean) / deviation - expected
        score = log_probability - ops.stop_gradient(log_probability)
        if training:
            mean = replicas.average(ops.mean(cost))
            variance = replicas.average(ops.mean(ops.square(cost - mean)))
            self.mean.assign(_DECAY * self.mean + (1 - _DECAY) * mean)
            self.variance.assign(_DECAY * self.variance + (1 - _DECAY) * variance)
        return ops.stop_gradient(signal * deviation) * score, ops.square(signal)
