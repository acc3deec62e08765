"""The prior over a stage's switches: uniform as in equation 2, or learned from the layer above."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.layers import blocks
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.architectures import Stage

_HIDDEN = 32


class SwitchPrior(keras.layers.Layer):
    """p(z | the values that are to be unpooled). A learned one starts uniform.

    Its distributions are in the form of `blocks.cut`: one tensor for each place in a block.
    """

    def __init__(self, stage: Stage, learned: bool, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pool, self.map_size, self.learned = (stage.pool,) * 2, stage.map_shape[:2], learned
        if learned:
            channels, outputs = stage.map_shape[2], stage.map_shape[2] * stage.pool**2
            start = keras.initializers.RandomNormal(0, math.sqrt(2 / 9 / channels), seed)
            self.hidden_kernel = self.add_weight((3, 3, channels, _HIDDEN), start, name="hidden")
            self.hidden_bias = self.add_weight((_HIDDEN,), "zeros", name="hidden_bias")
            self.logit_kernel = self.add_weight((1, 1, _HIDDEN, outputs), "zeros", name="logits")
            self.logit_bias = self.add_weight((outputs,), "zeros", name="logit_bias")
        self.built = True

    def _convolve(self, maps: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        maps, kernel, bias = (ops.cast(t, self.compute_dtype) for t in (maps, kernel, bias))
        return ops.conv(maps, kernel, padding="same", data_format="channels_last") + bias

    def log_probabilities(self, above: Tensor) -> list[Tensor]:
        """Each place's, in float32."""
        places = math.prod(self.pool)
        if self.learned:
            hidden = ops.relu(self._convolve(above, self.hidden_kernel, self.hidden_bias))
            logits = ops.cast(self._convolve(hidden, self.logit_kernel, self.logit_bias), "float32")
            logits = ops.split(logits, places, axis=3)
        else:
            logits = [ops.zeros_like(above, "float32")] * places
        inside = blocks.inside(self.map_size, self.pool, "same")
        return blocks.normalize(blocks.shift(logits, inside))

    def choose(self, log_p: list[Tensor], random: np.random.Generator | None) -> Tensor:
        """A map of switches: a draw, or without `random` their expected values."""
        switches = [ops.exp(log) for log in log_p]
        if random:
            uniform = ops.convert_to_tensor(random.random(tuple(log_p[0].shape), "float32"))
            switches = blocks.one_hot(blocks.draw(switches, uniform), log_p[0])
        return blocks.join(switches, self.pool, self.map_size, "same")
