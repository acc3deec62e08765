"""How the error falls as labels are added, judged by the labels that were drawn at random."""

from typing import Any

import numpy as np

from dgdn_runtime.rule import Tagging
from keras_dgdn.choosing import learner
from keras_dgdn.choosing.space import Space
from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.judging import scores
from keras_dgdn.learning import linear

LEAST_RANDOM, _LEAST_LABELS, _POINTS = 5, 10, 5
_FOLDS, _REFINING = 5, 3000


def _held_out_classes(
    space: Space, y: np.ndarray, classes: int, units: np.ndarray, random: np.ndarray
) -> np.ndarray | None:
    """The answers for the `random` rows, whose labels and groups are hidden a fifth at a time.

    Unlabeled images refine each answer, as they do in the model that is trained.
    """
    if not (found := learner.weighed(space, y, classes)):
        return None
    points, noise = found
    rows = np.union1d(np.flatnonzero(y != UNLABELED), sample(np.arange(len(y)), _REFINING))
    rows, answers = np.union1d(rows, random), np.full(len(y), UNLABELED)
    clusters = linear.Clusters(x := points[rows], classes)
    for hidden in (random[fold::_FOLDS] for fold in range(_FOLDS)):
        shown = np.where(np.isin(units[rows], units[hidden]), UNLABELED, y[rows])
        if (shown == UNLABELED).all():  # One group has all the labels.
            shown = np.where(np.isin(rows, hidden), UNLABELED, y[rows])
        present = np.unique(shown[shown != UNLABELED])
        numbers = np.where(shown == UNLABELED, shown, np.searchsorted(present, shown))
        kernel, bias = linear.refined(x, numbers, np.ones(len(x)), noise, clusters)
        answers[hidden] = present[(points[hidden] @ kernel + bias).argmax(axis=1)]
    return answers[random]


def estimate(
    space: Space, y: np.ndarray, classes: int, units: np.ndarray, random: np.ndarray, truth: Any
) -> dict[str, Any] | None:
    """The error on the `random` rows, whose labels are `truth`, of a model that learns from `y`."""
    if y.ndim == 1:
        answers = _held_out_classes(space, y, classes, units, random)
        right = None if answers is None else answers == truth
    else:
        beliefs, rule = learner.learn(space, y, classes, units), Tagging()
        right = beliefs and rule.right(rule.choose(beliefs.probabilities[random]), truth)
    if right is None:
        return None
    error = 1 - float(np.mean(right))
    return {"error": error, "interval": scores.wider_interval(error, len(random))}


def curve(
    space: Space, y: np.ndarray, classes: int, units: np.ndarray, order: np.ndarray, random: Any
) -> list[dict[str, Any]]:
    """The estimate for all the labeled rows in this `order`, for their first half, and so on."""
    found = []
    for count in (len(order) >> halvings for halvings in reversed(range(_POINTS))):
        if count >= _LEAST_LABELS and len(random) >= LEAST_RANDOM:
            some = np.full_like(y, -1)
            some[order[:count]] = y[order[:count]]
            if point := estimate(space, some, classes, units, random, y[random]):
                found.append({"labels": count} | point)
    return found


def advice(points: list[dict[str, Any]], random: int) -> str:
    """Whether to go on, in a sentence or two."""
    if not points:
        return (
            f"An estimate takes {LEAST_RANDOM} labels that were drawn at random, and two classes. "
            "Every fifth image in the queue is drawn so. Go on labelling."
        )
    last = points[-1]
    if last["interval"][1] < 0.15 and last["error"] < 0.03:
        return "The model seldom errs now. You can stop, unless you need a narrower estimate."
    if random < 20 or len(points) < 2:
        return (
            f"The estimate rests on only {random} random labels, so it is rough. Go on labelling."
        )
    if points[-2]["error"] - last["error"] > 0.01:
        return "The error is still falling, so more labels should help."
    return "The last half of the labels did not lower the error. You can stop and train."
