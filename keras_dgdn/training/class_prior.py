"""A prior over the code with a mean for each class."""

import math
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers.bayesian_svm import label_indicators
from keras_dgdn.layers.gaussian_code import code_kl
from keras_dgdn.layers.replicas import Tensor

# The means must move much further than other weights do, at the same learning rate.
_PACE = 10.0


def class_shares(labels: Tensor, predicted: Tensor) -> Tensor:
    """q(y | X): the label where there is one, or else the prediction for the whole image."""
    given = label_indicators(labels, predicted.shape[-1])
    return given + ops.stop_gradient(predicted) * (1 - ops.sum(given, axis=1, keepdims=True))


class ClassPrior(keras.layers.Layer):
    """p(s | y) = N(a learned mean, I), with even classes."""

    def __init__(self, code_size: int, classes: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.classes = classes
        # Flat, so that weight decay spares it.
        self.means = self.add_weight((classes * code_size,), "zeros", name="means")
        self.built = True

    def kl(self, mean: Tensor, log_deviation: Tensor, shares: Tensor) -> Tensor:
        """The KL term of the code and the class together, where `shares` is q(y | X)."""
        means = _PACE * ops.reshape(self.means, (self.classes, -1))
        centre = ops.matmul(shares, means)
        spread = ops.matmul(shares, ops.sum(means**2, axis=1)) - ops.sum(centre**2, axis=1)
        choice = ops.sum(shares * ops.log(shares + 1e-12), axis=1) + math.log(self.classes)
        return code_kl(mean - centre, log_deviation) + spread / 2 + choice
