"""How the error falls as labels are added, judged by the labels that were drawn at random."""

from typing import Any

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.choosing import chooser
from keras_dgdn.data.images import Grouping
from keras_dgdn.judging import estimates
from keras_dgdn.learning.linear import Effort

LEAST_RANDOM, _LEAST_LABELS, _POINTS = 5, 10, 5
# The last point is the estimate that `train` gives. The others take fewer dimensions and images.
_LAST, _EARLIER = Effort(), Effort(unlabeled=1000, judges=150, folds=5)


def curve(
    pool: chooser.Pool, y: np.ndarray, names: list[str], order: np.ndarray, random: np.ndarray
) -> list[dict[str, Any]]:
    """Estimate the error with the labeled rows in this `order`, with their first half, and so on.

    Each point is scored on the `random` rows among its own labels.
    """
    found, rule = [], Tagging() if y.ndim == 2 else Rule()
    grouping = Grouping(pool.units, np.isin(np.arange(len(y)), random))
    for halvings in reversed(range(_POINTS)):
        rows, some = order[: len(order) >> halvings], np.full_like(y, -1)
        if len(rows) < _LEAST_LABELS or grouping.fair[rows].sum() < LEAST_RANDOM:
            continue
        some[rows] = y[rows]
        parts, effort = (pool.space.reduced, _EARLIER) if halvings else (pool.space.whole, _LAST)
        solved = chooser.solve(parts, some, len(names), grouping, effort)
        if solved and solved.held_out:
            point = estimates.of_held_out(solved.held_out, names, rule)
            found.append(
                {"labels": len(rows), "error": point["error"], "interval": point["interval"]}
            )
    return found


def advice(points: list[dict[str, Any]], random: int) -> str:
    """Say whether to go on, in a sentence or two."""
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
