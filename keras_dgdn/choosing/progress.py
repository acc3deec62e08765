"""How the error falls as labels are added, judged by the labels that were drawn at random."""

from typing import Any

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.choosing import learner
from keras_dgdn.choosing.space import Space
from keras_dgdn.report import scores

LEAST_RANDOM, _LEAST_LABELS, _POINTS = 5, 10, 5


def estimate(beliefs: learner.Beliefs, y: np.ndarray, random: np.ndarray) -> dict[str, Any]:
    """The error on the `random` rows, which is that of a model without each one's own label."""
    rule = Tagging() if beliefs.multi_label else Rule()
    error = float(np.mean(~rule.right(rule.choose(beliefs.probabilities[random]), y[random])))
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
            if beliefs := learner.learn(space, some, classes, units):
                found.append({"labels": count} | estimate(beliefs, y, random))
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
