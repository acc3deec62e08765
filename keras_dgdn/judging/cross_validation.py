"""Solving a classifier on all the labels, calibrated and judged by hiding some of them in turn.

Each fold repeats every choice that the solver makes from the labels, without the hidden images and
the unlabeled ones of their groups. So nothing that was chosen flatters the hidden images' answers.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from keras_dgdn.data.images import UNLABELED, Grouping
from keras_dgdn.judging import folds
from keras_dgdn.judging.calibration import fit_factor_and_prior
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.learning import linear

# With few labels, a fold hides a tenth of them. Folds stop once so many images have been scored.
_FEW_LABELS, _ENOUGH_SCORED = 1000, 3000
_NEVER = -1e4


class Solved(NamedTuple):
    """The kernel and the bias of calibrated logits, and the hidden images' answers, if any."""

    kernel: np.ndarray
    bias: np.ndarray
    held_out: HeldOut | None


def _with_copies(features: np.ndarray, grouping: Grouping | None) -> Grouping:
    """Where no groups are known, copies of one image still stay together."""
    if grouping:
        return grouping
    units = np.unique(features[:, [0, -1]], return_inverse=True, axis=0)[1]
    return Grouping.none(len(features))._replace(units=units.ravel())


def calibrated(
    features: np.ndarray,
    strata: np.ndarray,
    labels: np.ndarray,
    grouping: Grouping | None,
    fit: Callable[[np.ndarray], linear.Linear],
    calibrate: Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]],
    activate: Callable[[np.ndarray], np.ndarray],
) -> Solved:
    """Cross-validate a linear classifier, and fit it to all the rows.

    Args:
        features: A row for each image.
        strata: For each, a class to spread over the folds, or -1 if it has no label.
        labels: The labels to keep with the hidden images' answers.
        grouping: Which images belong together.
        fit: Gives the kernel and the bias of scores, from some rows' numbers.
        calibrate: Gives a factor and offsets for some rows' scores, which may be none.
        activate: Turns logits into probabilities.
    """
    grouping, everything = _with_copies(features, grouping), np.arange(len(strata))
    dealt, method = folds.deal(strata, grouping, 10 if (strata >= 0).sum() <= _FEW_LABELS else 5)
    kernel, bias = fit(everything)
    scores, rows, turns = np.zeros((0, len(bias))), everything[:0], everything[:0]
    for turn, fold in enumerate(dealt):
        if len(rows) < _ENOUGH_SCORED:
            own = fit(np.delete(everything, fold.hidden))
            scores = np.vstack([scores, features[fold.scored] @ own[0] + own[1]])
            rows, turns = np.append(rows, fold.scored), np.append(turns, [turn] * len(fold.scored))
    logits = np.empty_like(scores)
    for own in (turns == turn for turn in np.unique(turns)):
        # A fold's answers are calibrated on the other folds, so that they stay unseen.
        factor, offsets = calibrate(scores[~own], rows[~own])
        logits[own] = factor * scores[own] + offsets
    factor, offsets = calibrate(scores, rows)
    held_out = HeldOut(activate(logits), labels[rows], grouping.units[rows], rows, method)
    return Solved(kernel * factor, bias * factor + offsets, held_out.thinned() if dealt else None)


def solve(
    features: np.ndarray,
    widths: Sequence[int],
    y: np.ndarray,
    weights: np.ndarray | None,
    classes: int,
    spreading: bool = True,
    grouping: Grouping | None = None,
) -> Solved:
    """The classifier for these labels.

    Args:
        features: A row for each image, with the parts side by side.
        widths: The length of each part: the stages' summaries, two poolings and the surprise.
        y: Class numbers, with -1 for no label.
        weights: How much each labeled image counts, or None.
        classes: The number of classes. One without a label is never predicted.
        spreading: Whether the unlabeled images refine the classifier.
        grouping: Which images belong together.
    """
    weights = np.ones(len(y)) if weights is None else weights
    given = np.where(weights > 0, y, UNLABELED)
    kernel, bias = np.zeros((features.shape[1], classes), "float32"), np.full(classes, _NEVER)
    present, counts = np.unique(given[given != UNLABELED], return_counts=True)
    if len(present) < 2:
        bias[present] = 0
        return Solved(kernel, bias, None)
    y = np.where(given == UNLABELED, given, np.searchsorted(present, given))
    # The regression takes the weights within each class. Those between classes shift the logits.
    by_class = np.bincount(y[y != UNLABELED], weights[y != UNLABELED]) / counts
    weights = weights / np.append(by_class, 1)[y]

    def fit(rows: np.ndarray) -> linear.Linear:
        return linear.fit(features, rows, widths, y[rows], weights[rows], spreading)

    def calibrate(scores: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        factor, offsets = fit_factor_and_prior(scores, y[rows], np.log(counts))
        return factor, offsets + np.log(by_class)

    def activate(logits: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(logits), classes))
        probabilities[:, present] = np.exp(logits - special.logsumexp(logits, 1, keepdims=True))
        return probabilities

    found = calibrated(features, y, given, grouping, fit, calibrate, activate)
    kernel[:, present], bias[present] = found[:2]
    return Solved(kernel, bias, found.held_out)
