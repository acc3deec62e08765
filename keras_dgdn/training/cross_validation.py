"""Solving a classifier on all the labels, calibrated and judged by hiding some of them in turn.

Each fold repeats every choice that the solver makes from the labels, without the hidden images and
the unlabeled ones of their groups. So nothing that was chosen flatters the hidden images' answers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from keras_dgdn.data.images import UNLABELED, Grouping
from keras_dgdn.decisions import folds
from keras_dgdn.decisions.held_out import HeldOut
from keras_dgdn.training import solver
from keras_dgdn.training.calibration import fit_factor_and_prior

# With few labels, a fold hides a tenth of them. Folds stop once so many images have been scored.
_FEW_LABELS, _ENOUGH_SCORED = 300, 3000
_NEVER = -1e4


class Solved(NamedTuple):
    """The kernel and the bias of calibrated logits, and the hidden images' answers, if any."""

    kernel: np.ndarray
    bias: np.ndarray
    held_out: HeldOut | None


def fold_count(labels: int) -> int:
    """How many folds so many labels are dealt into."""
    return 10 if labels <= _FEW_LABELS else 5


def _with_copies(features: np.ndarray, grouping: Grouping | None) -> Grouping:
    """Where no groups are known, copies of one image still stay together."""
    if grouping:
        return grouping
    units = np.unique(features[:, [0, -1]], return_inverse=True, axis=0)[1]
    return Grouping.none(len(features))._replace(units=units.ravel())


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
    weights, everything = weights / np.append(by_class, 1)[y], np.arange(len(y))

    def fit(rows: np.ndarray) -> solver.Linear:
        return solver.fit(features, rows, widths, y[rows], weights[rows], spreading)

    grouping, scores, scored = _with_copies(features, grouping), [], list[np.ndarray]()
    dealt, method = folds.deal(y, grouping, fold_count(counts.sum()))
    for fold in dealt:
        if sum(map(len, scored)) < _ENOUGH_SCORED:
            linear = fit(np.delete(everything, fold.hidden))
            scores.append(features[fold.scored] @ linear[0] + linear[1])
            scored.append(fold.scored)

    def calibration(without: int | None) -> tuple[float, np.ndarray]:
        if not (others := [turn for turn in range(len(scored)) if turn != without]):
            return 1.0, np.log(by_class)
        parts = (np.concatenate([each[turn] for turn in others]) for each in (scores, scored))
        factor, offsets = fit_factor_and_prior(next(parts), y[next(parts)], np.log(counts))
        return factor, offsets + np.log(by_class)

    linear, (factor, offsets) = fit(everything), calibration(None)
    kernel[:, present], bias[present] = linear[0] * factor, linear[1] * factor + offsets
    if not scored:
        return Solved(kernel, bias, None)
    # A fold's answers are calibrated on the other folds, so that they stay unseen.
    logits = [a * scores[i] + b for i, (a, b) in enumerate(map(calibration, range(len(scored))))]
    rows = np.concatenate(scored)
    probabilities = np.zeros((len(rows), classes))
    probabilities[:, present] = special.softmax(np.concatenate(logits), axis=1)
    held_out = HeldOut(probabilities, given[rows], grouping.units[rows], rows, method)
    return Solved(kernel, bias, held_out.thinned())
