"""The learners that are solved in closed form: one for classes, and one for tags.

The labels first decide how much each part of the features counts. Ridge regression then gives a
linear classifier. Where an image has one class, the unlabeled images refine that classifier.
"""

import abc
from typing import NamedTuple

import numpy as np

from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.learning import spreading
from keras_dgdn.learning.enough import MOST_LABELED, MOST_UNLABELED, some_of_each
from keras_dgdn.learning.parts import Parts
from keras_dgdn.learning.ridge import Linear, ridge
from keras_dgdn.learning.spreading import CLOSE, Refining

# The refined classifier's share of the final one, where nearly every image is unlabeled.
_MIX = 0.9
# The penalty for tags is this many times the likeliest noise. It ranked validation images best.
_TAG_PENALTY = 2


class Effort(NamedTuple):
    """How much a learner looks at. The labelling page gives it less, to stay quick.

    Attributes:
        unlabeled: At most so many unlabeled images are used.
        judges: At most about so many labels decide how much each part counts.
        spreading: Whether the unlabeled images refine the classifier.
        folds: How many folds judge it. By default, as many as suit the number of labels.
        refining: How the unlabeled images refine it.
    """

    unlabeled: int = MOST_UNLABELED
    judges: int = 400
    spreading: bool = True
    folds: int | None = None
    refining: Refining = CLOSE


class LinearLearner(abc.ABC):
    """Learns a score for each class from some of the images. `y` has -1 for what is unknown."""

    kernel: np.ndarray
    bias: np.ndarray

    def __init__(self, parts: Parts, y: np.ndarray, effort: Effort) -> None:
        self._parts, self._y, self._effort = parts, y, effort

    @abc.abstractmethod
    def fit(self, rows: np.ndarray) -> None:
        """Set the `kernel` and the `bias` from these rows alone."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Give these rows' scores."""
        return self._parts.rows[rows] @ self.kernel + self.bias


def _unit_spread(x: np.ndarray, linear: Linear) -> Linear:
    """The same classifier, with scores that differ by about one between an image's classes."""
    scores = x[:: max(1, len(x) // 2000)] @ linear[0] + linear[1]
    spread = np.sqrt(scores.var(axis=1).mean()) + 1e-9
    return linear[0] / spread, linear[1] / spread


class ClassLearner(LinearLearner):
    """Every class from 0 up must have a label. `weights` say what each counts within its class."""

    def __init__(self, parts: Parts, y: np.ndarray, weights: np.ndarray, effort: Effort) -> None:
        super().__init__(parts, y, effort)
        self._weights = weights

    def fit(self, rows: np.ndarray) -> None:
        y, effort = self._y[rows], self._effort
        others = sample(np.flatnonzero(y == UNLABELED), effort.unlabeled)
        rows = rows[np.append(some_of_each(y, MOST_LABELED), others)]
        y, weights = self._y[rows], self._weights[rows]
        judges, given = some_of_each(y, effort.judges, least=5), y != UNLABELED
        targets, free = spreading.one_hot(y), len(np.unique(y[judges])) - 1
        x, centre, scale, noise = self._parts.weighed(rows, judges, targets[judges], free)
        kernel, bias = _unit_spread(x, ridge(x[given], targets[given], noise, weights[given]))
        if effort.spreading and len(others):
            refined = _unit_spread(x, spreading.refine(x, y, x @ kernel + bias, effort.refining))
            share = _MIX * (1 - given.mean())
            kernel, bias = (
                kernel + share * (refined[0] - kernel),
                bias + share * (refined[1] - bias),
            )
        self.kernel = (scale[:, None] * kernel).astype("float32")
        self.bias = bias - centre @ self.kernel


def tag_shares(y: np.ndarray) -> np.ndarray:
    """Estimate the share of the images to which each class applies, from rows of 1, 0 and -1."""
    return ((y == 1).sum(axis=0) + 0.5) / ((y >= 0).sum(axis=0) + 1)


class TagLearner(LinearLearner):
    """Gives each class a regression of its own, on the images for which that class is known.

    All the classes decide together how much each part counts. A score is in units of its class's
    deviation.
    """

    def fit(self, rows: np.ndarray) -> None:
        labeled = (self._y[rows] >= 0).any(axis=1)
        first = rows[sample(np.flatnonzero(labeled), MOST_LABELED)]
        others = rows[sample(np.flatnonzero(~labeled), self._effort.unlabeled)]
        y, shares = self._y[first], tag_shares(self._y[first])
        targets = ((y >= 0) * ((y == 1) - shares) / np.sqrt(shares * (1 - shares))).astype(
            "float32"
        )
        judges = sample(np.arange(len(first)), self._effort.judges)
        x, centre, scale, noise = self._parts.weighed(
            np.append(first, others), judges, targets[judges], y.shape[1]
        )
        kernel, bias = np.zeros((x.shape[1], y.shape[1]), "float32"), np.zeros(y.shape[1])
        patterns, pattern_of = np.unique(y >= 0, axis=1, return_inverse=True)
        for turn, seen in enumerate(patterns.T):
            if seen.any():
                own = pattern_of.ravel() == turn
                found = ridge(x[: len(first)][seen], targets[seen][:, own], _TAG_PENALTY * noise)
                kernel[:, own], bias[own] = scale[:, None] * found[0], found[1]
        self.kernel, self.bias = kernel, bias - centre @ kernel
