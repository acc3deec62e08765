"""How the error falls as labels are added, judged by the labels that were drawn at random."""

from collections.abc import Container
from typing import Any

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.choosing import chooser
from keras_dgdn.data.images import Grouping
from keras_dgdn.judging import estimates
from keras_dgdn.learning.linear import Effort
from keras_dgdn.learning.spreading import suited_to
from keras_dgdn.targets import roles

LEAST_RANDOM, _LEAST_LABELS, _POINTS = 5, 10, 5
# To stop, the model must find the first share of each class, and surely more than the second.
_LEAST_RECALL, _LEAST_SURE, _NAMED = 0.8, 0.5, 3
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
        effort = effort._replace(refining=suited_to(roles.good_class(names, some)))
        solved = chooser.solve(parts, some, len(names), grouping, effort)
        if solved and solved.held_out:
            point = estimates.of_held_out(solved.held_out, names, rule)
            kept = {key: point[key] for key in ("error", "interval", "classes")}
            found.append({"labels": len(rows)} | kept)
    return found


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
    return ", ".join(map(repr, names[:_NAMED])) + more


def _against_stopping(rows: list[dict[str, Any]]) -> str:
    """A low error can hide a rare class that is nearly always missed, so each class is judged."""
    unsure = [row for row in rows if not row["images"] or row["recall_interval"][0] < _LEAST_SURE]
    weak = [row for row in rows if row["images"] > 1 and row["recall"] < _LEAST_RECALL]
    if weak:
        worst = min(weak, key=lambda row: row["recall"])
        missed = round(worst["images"] * (1 - worst["recall"]))
        return (
            f"The model misses {missed} of the {worst['images']} images of {worst['name']!r} that "
            f"were drawn at random. Label more of {_listed([row['name'] for row in weak])}."
        )
    if unsure:
        return (
            f"Too few images of {_listed([row['name'] for row in unsure])} were drawn at random to "
            "tell how often the model misses them, and it could be most of the time. If they "
            "matter, go on labelling."
        )
    return ""


def advice(points: list[dict[str, Any]], random: int, in_use: Container[str]) -> str:
    """Say whether to go on, in a sentence or two. `in_use` are the classes that have a label."""
    if not points:
        return (
            f"An estimate takes {LEAST_RANDOM} labels that were drawn at random, and two classes. "
            "Every fifth image in the queue is drawn so. Go on labelling."
        )
    last = points[-1]
    if reason := _against_stopping([row for row in last["classes"] if row["name"] in in_use]):
        return reason
    if last["interval"][1] < 0.15 and last["error"] < 0.03:
        return "The model seldom errs now. You can stop, unless you need a narrower estimate."
    if random < 20 or len(points) < 2:
        return (
            f"The estimate rests on only {random} random labels, so it is rough. Go on labelling."
        )
    if points[-2]["error"] - last["error"] > 0.01:
        return "The error is still falling, so more labels should help."
    return "The last half of the labels did not lower the error. You can stop and train."
