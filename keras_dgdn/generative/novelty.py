"""How unlike the training set an image is.

A likelihood alone rates a simple image as familiar, since it is cheap to describe. So the score
takes the parts of the bound one by one. It asks how rare the code is, and how far the other parts
are from their usual values, on either side.
"""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import special
from scipy.linalg import block_diag

from dgdn_runtime.rule import USUAL_FALSE_ALARMS as FLAGGED
from keras_dgdn.generative.typical import Typical
from keras_dgdn.layers.replicas import Tensor

_SIGNS, _DISTANCE_WEIGHT = 4, 0.6


def threshold_for(scores: np.ndarray) -> float:
    """The score that the share `FLAGGED` of new images should exceed, from held-out images' scores.

    A few scores seldom reach that far, so it is never below what a normal distribution predicts.
    """
    count = len(scores)
    if count < 2:
        return float(scores[0])
    reach = special.stdtrit(count - 1, 1 - FLAGGED) * np.sqrt(1 + 1 / count)
    ranked = np.quantile(scores, min(1, (1 - FLAGGED) * (count + 1) / count))
    return float(max(ranked, scores.mean() + reach * scores.std(ddof=1)))


def signs(decoder: Any, mixture: Any, pixels: Tensor, posterior: Any) -> Tensor:
    """(n, 4): the errors with and without the image's switches, their cost, and the code's."""

    def log_error(output: Tensor) -> Tensor:
        return ops.log(ops.mean(ops.square(decoder.mean(output) - pixels), axis=(1, 2, 3)) + 1e-5)

    own = decoder.trace(posterior.code, posterior.switches())
    code_cost = -mixture.log_density(posterior.code)
    switch_cost = ops.log(1 + ops.zeros_like(code_cost) + decoder.switch_kl(posterior, own))
    errors = [log_error(own.output), log_error(decoder.trace(posterior.code).output)]
    return ops.stack([*errors, switch_cost, code_cost], axis=1)


@dataclasses.dataclass
class Learned:
    """What a model of format version 3 or later knows about novelty, beside its weights.

    Attributes:
        scores: The scores that the threshold came from.
        typical: In a classifier on a backbone, the usual summaries.
    """

    scores: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    typical: Typical | None = None


class NoveltyScale(keras.layers.Layer):
    """The usual values of the `signs`, and the score above which an image is flagged."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        shapes = {"centre": (_SIGNS,), "whitening": (_SIGNS, _SIGNS), "threshold": (), "fitted": ()}
        self.centre, self.whitening, self.threshold, self.fitted = (
            self.add_weight(shape, "zeros", trainable=False, name=name)
            for name, shape in shapes.items()
        )
        self.learned = Learned()
        self.built = True

    def fit(self, found: np.ndarray) -> None:
        """Fit to the `signs` of images like the training set."""
        centre, spread = found.mean(axis=0), found.std(axis=0) + 1e-2
        even = ((found - centre) / spread)[:, :-1]
        variances, axes = np.linalg.eigh(even.T @ even / len(even))
        self.centre.assign(centre)
        self.whitening.assign(block_diag(axes / np.sqrt(variances + 0.01), 1) / spread[:, None])
        self._set_threshold(ops.convert_to_numpy(self.score(ops.convert_to_tensor(found))))

    def _set_threshold(self, scores: np.ndarray) -> None:
        self.learned.scores = scores
        self.threshold.assign(threshold_for(scores))
        self.fitted.assign(1)

    def fit_single(self, found: np.ndarray) -> None:
        """Fit to one sign for each image, which takes the place of the code's cost."""
        spread = found.std() + 1e-2
        self.centre.assign(np.full(_SIGNS, found.mean()))
        self.whitening.assign(np.eye(_SIGNS) / spread)
        self._set_threshold((found - found.mean()) / spread)

    def score_single(self, found: Tensor) -> Tensor:
        """That sign in standard deviations."""
        return (found - self.centre[-1]) * self.whitening[-1, -1]

    def score(self, found: Tensor) -> Tensor:
        """The code's cost in standard deviations, plus a share of the others' distance."""
        even = ops.matmul(found - self.centre, self.whitening)
        return even[:, -1] + _DISTANCE_WEIGHT * ops.sqrt(ops.sum(ops.square(even[:, :-1]), axis=1))
