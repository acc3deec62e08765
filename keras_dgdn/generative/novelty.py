"""How unlike the training set an image is.

A likelihood alone rates a simple image as familiar, since it is cheap to describe. So the score
takes the parts of the bound one by one. It asks how rare the code is, and how far the other parts
are from their usual values, on either side.
"""

from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.linalg import block_diag

from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning.closed_form import Standard

_SIGNS, _DISTANCE_WEIGHT = 4, 0.6


def signs(decoder: Any, mixture: Any, pixels: Tensor, posterior: Any) -> Tensor:
    """(n, 4): the errors with and without the image's switches, their cost, and the code's."""

    def log_error(output: Tensor) -> Tensor:
        return ops.log(ops.mean(ops.square(decoder.mean(output) - pixels), axis=(1, 2, 3)) + 1e-5)

    own = decoder.trace(posterior.code, posterior.switches())
    code_cost = -mixture.log_density(posterior.code)
    switch_cost = ops.log(1 + ops.zeros_like(code_cost) + decoder.switch_kl(posterior, own))
    errors = [log_error(own.output), log_error(decoder.trace(posterior.code).output)]
    return ops.stack([*errors, switch_cost, code_cost], axis=1)


class NoveltyScale(keras.layers.Layer):
    """The usual values of the `signs`, and the score above which an image is flagged."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        shapes = {"centre": (_SIGNS,), "whitening": (_SIGNS, _SIGNS), "threshold": (), "fitted": ()}
        self.centre, self.whitening, self.threshold, self.fitted = (
            self.add_weight(shape, "zeros", trainable=False, name=name)
            for name, shape in shapes.items()
        )
        self.built = True

    def fit(self, found: np.ndarray) -> None:
        """Fit to the `signs` of images like the training set."""
        centre, spread = found.mean(axis=0), found.std(axis=0) + 1e-2
        even = ((found - centre) / spread)[:, :-1]
        variances, axes = np.linalg.eigh(even.T @ even / len(even))
        self.centre.assign(centre)
        self.whitening.assign(block_diag(axes / np.sqrt(variances + 0.01), 1) / spread[:, None])
        self.fitted.assign(1)

    def set_single(self, standard: Standard) -> None:
        """Take the scale of a model that has one sign, which takes the place of the code's cost."""
        self.centre.assign(np.full(_SIGNS, standard.centre))
        self.whitening.assign(np.eye(_SIGNS) * standard.factor)
        self.fitted.assign(1)

    @property
    def single(self) -> Standard:
        """The scale that `set_single` took."""
        return Standard(self.centre[-1], self.whitening[-1, -1])

    def score(self, found: Tensor) -> Tensor:
        """Give the code's cost in standard deviations, plus a share of the others' distance."""
        even = ops.matmul(found - self.centre, self.whitening)
        return even[:, -1] + _DISTANCE_WEIGHT * ops.sqrt(ops.sum(ops.square(even[:, :-1]), axis=1))
