"""Ridge regression on the labels so far, with the answer for each label as if it were unknown."""

from typing import NamedTuple

import numpy as np
from scipy import special

from keras_dgdn.choosing.space import Space
from keras_dgdn.data.images import is_labeled, sample
from keras_dgdn.judging.calibration import fit_temperature
from keras_dgdn.learning import linear

_WEIGHED, _CALIBRATED, _LARGEST_GROUP = 150, 500, 300
# This turns a regression's values, which run from about 0 to 1, into logits.
_STEEPNESS = 10


class Beliefs(NamedTuple):
    """Each image's probabilities. Those of a labeled image come without its group's labels."""

    probabilities: np.ndarray
    multi_label: bool

    @property
    def margins(self) -> np.ndarray:
        """From 0 to 1, by how much each answer leads the next likeliest one."""
        if self.multi_label or self.probabilities.shape[1] < 2:
            return np.abs(2 * self.probabilities - 1).min(axis=1)
        return np.diff(np.partition(self.probabilities, -2, axis=1)[:, -2:], axis=1)[:, 0]


def _targets(y: np.ndarray, classes: int) -> np.ndarray:
    if y.ndim == 1:
        return (y[:, None] == np.arange(classes)).astype("float32")
    shares = (y == 1).sum(axis=0) / (y >= 0).sum(axis=0).clip(1)
    return np.where(y < 0, shares, y).astype("float32")


def weighed(space: Space, y: np.ndarray, classes: int) -> tuple[np.ndarray, float] | None:
    """The points with each part weighed by the labels, and the noise in those.

    It is None until two labels differ.
    """
    rows = np.flatnonzero(is_labeled(y))
    if not len(rows) or not np.ptp(targets := _targets(y[rows], classes), axis=0).any():
        return None
    some = sample(np.arange(len(rows)), _WEIGHED)
    free = max(1, int(np.ptp(targets[some], axis=0).sum()) - 1)
    parts = [part[rows[some]] for part in space.parts]
    *weights, noise = linear.likeliest_weights(parts, targets[some], free, space.expected)
    return space.weighed(np.array(weights)), noise


def learn(space: Space, y: np.ndarray, classes: int, units: np.ndarray) -> Beliefs | None:
    """From class numbers or rows of tags, with -1 for none. It is None until two labels differ."""
    if not (found := weighed(space, y, classes)):
        return None
    x, noise = np.column_stack([found[0], np.full(len(space), 3, "float32")]), found[1]
    rows = np.flatnonzero(is_labeled(y))
    targets = _targets(y[rows], classes)
    known = x[rows]
    # With the inverse at hand, leaving a group out takes no new regression.
    spread = known @ np.linalg.inv(known.T @ known + (noise + 1e-3) * np.eye(x.shape[1]))
    scores = x @ (spread.T @ targets).astype("float32")
    gaps, own = targets - scores[rows], np.sum(spread * known, axis=1)
    scores[rows] = targets - gaps / (1 - own[:, None]).clip(1e-4)
    numbers, sizes = np.unique(units[rows], return_counts=True)
    for unit in numbers[(sizes > 1) & (sizes <= min(_LARGEST_GROUP, len(rows) / 2))]:
        group = units[rows] == unit
        rest = (1 + 1e-5) * np.eye(group.sum()) - spread[group] @ known[group].T
        scores[rows[group]] = targets[group] - np.linalg.solve(rest, gaps[group])
    if y.ndim == 2:
        return Beliefs(special.expit(_STEEPNESS * (scores - 0.5)), True)
    # A class's only label cannot be found again, and says nothing of how sure the model may be.
    judged = sample(rows[np.bincount(y[rows])[y[rows]] > 1], _CALIBRATED)
    logits = _STEEPNESS * scores
    temperature = fit_temperature(logits[judged], y[judged]) if len(judged) > 10 else 1
    return Beliefs(special.softmax(logits / min(temperature, 3), axis=1), False)
