"""Keeping a classifier from passing an image that the good images alone would flag.

A few labeled defects show a classifier only some kinds of defect, and may be the faintest ones. So
the good class's logit is lowered wherever the image's surprise speaks against it more than they do.
Nor may the weights of rare classes cost more false alarms than the defects that they find.
"""

import numpy as np

from keras_dgdn.learning.limits import LIMIT
from keras_dgdn.tracing.numpy_ops import Ops, Value

# The good class leads the next by at most so much, for each unit of surprise below the threshold.
_SLOPE = 2.0
_POWERS = (1.0, 0.75, 0.5, 0.25)


def _only(good: int, logits: Value) -> np.ndarray:
    return np.float32(np.arange(logits.shape[1]) == good)  # type: ignore[return-value]


def excess(ops: Ops, logits: Value, surprise: Value, good: int) -> Value:
    """Give a column of how far the good class's logit is too high, from one of the surprise."""
    rival = ops.max(logits - 1e6 * _only(good, logits), axis=1, keepdims=True)
    return ops.maximum(logits[:, good : good + 1] - rival + (surprise - LIMIT) * _SLOPE, 0.0)


def guarded(ops: Ops, logits: Value, surprise: Value, good: int | None) -> Value:
    """Give the logits less that `excess`. Without a good class they stay as they are."""
    if good is None:
        return logits
    return logits - excess(ops, logits, surprise, good) * _only(good, logits)


def affordable(
    weights: tuple[float, ...],
    probabilities: np.ndarray,
    faulty: np.ndarray,
    errors: int,
    good: int,
) -> tuple[float, ...]:
    """Weaken the classes' weights until these held-out answers make at most so many errors.

    An error is a `faulty` image that is passed, or another that is not.
    """
    for power in _POWERS if weights else ():
        weaker = np.power(weights, power)
        if np.sum(((probabilities * weaker).argmax(axis=1) != good) != faulty) <= errors:
            return tuple(weaker.tolist())
    return ()
