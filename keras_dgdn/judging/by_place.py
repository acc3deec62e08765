"""A classifier of what lies at each place of an image, and how far to trust it beside a network.

A network that learns from a few labels misses much of what a linear classifier finds where the
images are aligned, and finds much that it misses elsewhere. Hidden labels say which case it is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.features import places
from keras_dgdn.judging import scores, solving
from keras_dgdn.learning.linear import Effort
from keras_dgdn.learning.parts import Parts
from keras_dgdn.learning.spreading import BROAD
from keras_dgdn.tracing import numpy_ops

FOLDS = 3
_EFFORT, _NOISE = Effort(unlabeled=2000, folds=FOLDS, refining=BROAD), 0.2
# With more labels than this, a network needs no help.
_MOST_LABELS = 5000
# A comparison takes so many unlabeled images. It allows the classifier's error to be so many
# standard errors above what its hidden labels showed.
_LEAST_COMPARED, _MARGIN = 100, 0.5
# The pairs of factors, for the network's logits and the classifier's, that are equally likely
# before any label is seen. A network of few labels is far too sure, so its factor is mostly small.
# In half of the pairs the classifier has no say.
_FACTORS = np.stack(
    np.meshgrid(np.geomspace(0.02, 1, 16), np.linspace(-1.2, 1.2, 25).clip(0)), axis=-1
).reshape(-1, 2)


class Trial(NamedTuple):
    """The labels on which a network is to be compared with the classifier.

    Attributes:
        rows: The images, which make up whole groups. The network must not learn their labels.
        y: Their labels.
        weights: How much each of them counts.
        logits: What the classifier gave for them when it had not seen their groups.
    """

    rows: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    logits: np.ndarray

    def factors(self, network: np.ndarray) -> np.ndarray:
        """Give the factors for a network's logits and the classifier's, whose sum is the answer.

        They are the means of their posterior, which a few labels cannot throw far.
        """
        sums = (first * network + second * self.logits for first, second in _FACTORS)
        fits = np.array([self.weights @ _log_likelihoods(each, self.y) for each in sums])
        return _mean_factors(numpy_ops.softmax(fits))


class Disagreement(NamedTuple):
    """The unlabeled images on which a network is to be compared with the classifier.

    A network that is right differs from the classifier only where the classifier is wrong. If the
    two differ more often than that, the network is often wrong too.

    Attributes:
        rows: The images.
        said: The classifier's class for each.
        shares: Each class's share of the labels.
        most: The largest error that the classifier may have, by its hidden labels.
    """

    rows: np.ndarray
    said: np.ndarray
    shares: np.ndarray
    most: float

    def factors(self, network: np.ndarray) -> np.ndarray:
        """Give the factors for a network's logits and the classifier's, whose sum is the answer."""
        theirs, classes = network.argmax(axis=1), len(self.shares)
        # The error was measured on the labels, so each class counts as much as it does there.
        counts = np.bincount(theirs, minlength=classes)
        agreed = np.bincount(theirs, theirs == self.said, classes) / counts.clip(1)
        return first_factors() if 1 - self.shares @ agreed > self.most else np.array([1.0, 0.0])


class Solved(NamedTuple):
    """A classifier whose logits are `(features - centre) @ kernel + bias`, and how to judge it.

    With too few unlabeled images, there is no `comparison`.
    """

    centre: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    trial: Trial
    comparison: Disagreement | None


def _mean_factors(shares: np.ndarray) -> np.ndarray:
    return np.array([np.exp(shares @ np.log(_FACTORS[:, 0])), shares @ _FACTORS[:, 1]])


def first_factors() -> np.ndarray:
    """Give the factors that hold until a trial has been held."""
    return _mean_factors(np.full(len(_FACTORS), 1 / len(_FACTORS)))


def _log_likelihoods(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.log(numpy_ops.softmax(logits)[np.arange(len(y)), y] + 1e-12)


def _largest_error(wrong: np.ndarray, units: np.ndarray) -> float:
    """Give the error that a classifier may have, if it was `wrong` for these hidden labels."""
    worth = len(wrong) * scores.worth_in_groups(wrong, units)
    error = (wrong.mean() * worth + 2) / (worth + 4)  # Few labels cannot show a tiny one.
    return error + _MARGIN * math.sqrt(error * (1 - error) / worth)


def solve(
    images: Any,
    scale: Preprocessing,
    y: np.ndarray,
    classes: int,
    folds: Folds,
    weights: np.ndarray | None,
) -> Solved | None:
    """Solve the classifier, or give None if it finds hidden labels no better than a guess."""
    labeled, others = np.flatnonzero(y != UNLABELED), np.flatnonzero(y == UNLABELED)
    if len(labeled) > _MOST_LABELS:
        return None
    rows = np.append(labeled, sample(others, _EFFORT.unlabeled))
    y, folds = y[rows], folds.subset(rows).scoring_all()
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    size = max(1, 2**19 // math.prod(scale.image_shape))
    units = (scale.to_unit(images[rows[i : i + size]]) for i in range(0, len(rows), size))
    x = np.concatenate([places.describe(numpy_ops, unit) for unit in units], dtype="float32")
    widths, centre = [math.prod(shape) for shape in places.shapes(scale.image_shape[2])], x.mean(0)
    # A part's features keep their sizes, since a place that hardly varies holds only noise.
    variances = np.add.reduceat(x.var(axis=0), np.cumsum([0, *widths[:-1]]))
    spread = np.repeat(np.sqrt(variances + 1e-4), widths)
    parts = Parts((x - centre) / spread, widths, [*[1 / len(widths)] * len(widths), _NOISE], True)
    kernel, bias, held = solving.classifier(parts, y, classes, folds, weights, _EFFORT)
    if held is None:
        return None
    logits, counts = np.log(held.probabilities + 1e-12), weights[held.rows]
    counts = counts / counts.mean()
    guess = np.log(np.bincount(held.y, counts)[held.y] / len(counts))
    if counts @ (_log_likelihoods(logits, held.y) - guess) <= 0:
        return None
    # These are the folds that `classifier` dealt, in which a label without weight is none.
    weighed = Folds(np.where(weights > 0, y, UNLABELED), folds.units, folds.fair)
    own = np.isin(held.rows, weighed.of_labels(FOLDS)[0][0].scored)
    trial = Trial(rows[held.rows[own]], held.y[own], counts[own], logits[own])
    kernel, comparison, free = kernel / spread[:, None], None, y == UNLABELED
    if free.sum() >= _LEAST_COMPARED:
        said = ((x[free] - centre) @ kernel + bias).argmax(axis=1)
        shares = np.bincount(held.y, minlength=classes) / len(held.y)
        most = _largest_error(logits.argmax(axis=1) != held.y, held.units)
        comparison = Disagreement(rows[free], said, shares, most)
    return Solved(centre, kernel, bias, trial, comparison)
