"""The consistency term's teacher: a running average of the model (Tarvainen and Valpola, 2017)."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers.replicas import Tensor


class Teacher(keras.layers.Layer):
    """Holds an average of each of some weights. Its targets are steadier than the model's own."""

    def __init__(self, weights: Sequence[keras.Variable], decay: float, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.decay = decay
        self._followed = lambda: weights  # In a list, Keras would take them for this layer's own.
        self.updates, *averages = (
            self.add_weight(shape, "zeros", trainable=False, aggregation="only_first_replica")
            for shape in [(), *(weight.shape for weight in weights)]
        )
        self.averages = averages
        self.built = True

    def call(self, images: Tensor) -> list[Tensor]:
        """Move the averages toward the weights, once for each batch. The first call copies."""
        rate = ops.maximum(1 - self.decay, 1 / (self.updates + 1))
        self.updates.assign(self.updates + 1)
        moved = []
        for average, weight in zip(self.averages, self._followed(), strict=True):
            moved.append(average + rate * (ops.stop_gradient(weight.value) - average))
            average.assign(moved[-1])
        return moved

    def standing_in(self, images: Tensor) -> keras.StatelessScope:
        """Take a step, and return a scope in which the averages stand in for the weights."""
        return keras.StatelessScope(list(zip(self._followed(), self(images), strict=True)))
