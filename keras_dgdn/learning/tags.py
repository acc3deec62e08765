"""Solving a classifier with several labels an image, calibrated and judged by cross-validation."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from keras_dgdn.data import tags
from keras_dgdn.data.images import Grouping, sample
from keras_dgdn.judging import cross_validation
from keras_dgdn.judging.calibration import fit_factor_and_offsets
from keras_dgdn.learning import linear

_MOST_WEIGHED = 400
# The penalty is this many times the likeliest noise, which ranked validation images better.
_CAUTION = 2


def fit(
    features: np.ndarray, rows: np.ndarray, widths: Sequence[int], y: np.ndarray
) -> linear.Linear:
    """The kernel and the bias of a score for each class, in units of that class's deviation.

    All the classes decide together how much each part of the features counts. Each then has a
    regression of its own, on the images for which it is known. `y` has a row for each of `rows`.
    """
    labeled = (y >= 0).any(axis=1)
    first = sample(np.flatnonzero(labeled), linear.MOST_LABELED)
    used = np.append(first, sample(np.flatnonzero(~labeled), linear.MOST_UNLABELED))
    x, known, present = features[rows[used]], y[first] >= 0, y[first] == 1
    shares = (present.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)
    targets = (known * (present - shares) / np.sqrt(shares * (1 - shares))).astype("float32")
    weighed = sample(np.arange(len(first)), _MOST_WEIGHED)
    centre, scale, noise = linear.weigh_parts(x, widths, weighed, targets[weighed], y.shape[1])
    kernel, bias = np.zeros((x.shape[1], y.shape[1]), "float32"), np.zeros(y.shape[1])
    patterns, pattern_of = np.unique(known, axis=1, return_inverse=True)
    for turn, seen in enumerate(patterns.T):
        if seen.any():
            own = pattern_of.ravel() == turn
            found = linear.ridge(x[: len(first)][seen], targets[seen][:, own], _CAUTION * noise)
            kernel[:, own], bias[own] = scale[:, None] * found[0], found[1]
    return kernel, bias - centre @ kernel


def solve(
    features: np.ndarray, widths: Sequence[int], y: np.ndarray, grouping: Grouping | None = None
) -> cross_validation.Solved:
    """As `cross_validation.solve`, for rows of 1, 0 and -1 for unknown."""
    shares = ((y == 1).sum(axis=0) + 0.5) / ((y >= 0).sum(axis=0) + 1)
    return cross_validation.calibrated(
        features,
        tags.strata(y),
        y,
        grouping,
        fit=lambda rows: fit(features, rows, widths, y[rows]),
        calibrate=lambda scores, rows: fit_factor_and_offsets(scores, y[rows], shares),
        activate=special.expit,
    )
