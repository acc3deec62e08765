"""Consistency training: a sure prediction for an image becomes the label of its distorted copy."""

import os
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import replicas
from keras_dgdn.layers.replicas import Tensor

E = lambda k, d: float(os.environ.get(k, d))
_DECAY = 0.99


class Consistency(keras.layers.Layer):
    def __init__(self, classes: int, threshold: float, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.classes = classes
        self.threshold = threshold
        even = keras.initializers.Constant(1 / classes)
        self.shares = self.add_weight(
            (classes,), even, trainable=False, aggregation="mean", name="shares"
        )
        self.built = True

    def call(self, probabilities: Tensor, logits: Tensor, unlabeled: Tensor, training: bool = False) -> Tensor:
        probabilities = ops.stop_gradient(probabilities)
        log_shares = ops.log(self.shares + 1e-4)
        probabilities = ops.softmax(ops.log(probabilities + 1e-20) - E("TADJ", 0) * log_shares)
        top = ops.max(probabilities, axis=-1, keepdims=True)
        thr = self.threshold * (self.shares / ops.max(self.shares)) ** E("FLEX", 0)
        target = ops.cast(probabilities >= ops.maximum(top, thr), "float32")
        if E("SOFT",0):
            target = ops.softmax(ops.log(probabilities + 1e-20) * E("SOFT",0)) * ops.cast(top >= thr, "float32")
        cost = -ops.sum(target * ops.log_softmax(logits + E("SADJ", 1) * log_shares), axis=-1)
        if training:
            seen = replicas.average(ops.mean(target * unlabeled[:, None], axis=0))
            self.shares.assign(self.shares + (1 - _DECAY) * (seen - ops.sum(seen) * self.shares))
        return cost
