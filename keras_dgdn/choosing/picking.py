"""Which image to label next.

The reasons take turns. Some images are drawn at random, so that the error can be estimated. The
others stand for many that have no label yet, are likely to be of a rare class, or are doubtful.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_dgdn.choosing.space import Space
from keras_dgdn.data.images import class_counts, is_labeled, sample

RANDOM, TYPICAL, RARE, UNUSUAL, DOUBTFUL = "random", "typical", "rare", "unusual", "doubtful"
_TURNS = (TYPICAL, DOUBTFUL, RARE, DOUBTFUL, RANDOM)
# The first images, and this many for each class, are all typical ones but for those at random.
_OPENING, _OPENING_EACH = 8, 4
_CANDIDATES, _SHORTLIST = 3000, 300


class Pick(NamedTuple):
    """An image's row, and why it was chosen."""

    row: int
    reason: str


def is_random_turn(labels: int) -> bool:
    """Whether the image after so many labels is to be drawn at random."""
    return _TURNS[labels % len(_TURNS)] == RANDOM


def _margins(probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """From 0 to 1, by how much each answer leads the next likeliest one."""
    if multi_label or probabilities.shape[1] < 2:
        return np.abs(2 * probabilities - 1).min(axis=1)
    return np.diff(np.partition(probabilities, -2, axis=1)[:, -2:], axis=1)[:, 0]


class _Picker:
    def __init__(self, space: Space, y: np.ndarray, beliefs: np.ndarray | None, free: np.ndarray):
        self.space, self.y, self.beliefs, self.free = space, y, beliefs, free.copy()
        self.taken = sample(np.flatnonzero(is_labeled(y)), _CANDIDATES)
        self.margins = np.ones(len(space)) if beliefs is None else _margins(beliefs, y.ndim == 2)
        self.cover = space.nearness(self.taken, space.witnesses).max(axis=0, initial=0)
        self.counts = class_counts(y, 0)
        self._candidates, self._near = self.taken[:0], np.zeros(0)

    def _best(self, merits: np.ndarray) -> int:
        """Of the images with the most merit, one that is not just like a labeled one."""
        rows = np.flatnonzero(self.free)
        rows = rows[np.argsort(-merits[rows], kind="stable")[:_SHORTLIST]]
        known = self.space.nearness(rows, self.taken).max(axis=1, initial=0)
        return int(rows[np.argmax(merits[rows] * (1 - known))])

    def typical(self) -> int:
        """It adds the most cover, above all of doubtful images."""
        if 2 * self.free[self._candidates].sum() <= len(self._candidates):
            self._candidates = sample(np.flatnonzero(self.free), _CANDIDATES)
            self._near = self.space.nearness(self._candidates, self.space.witnesses)
        doubt = (2 - self.margins[self.space.witnesses]).astype("float32")
        gains = np.maximum(self._near - self.cover, 0) @ doubt
        return int(self._candidates[np.argmax(np.where(self.free[self._candidates], gains, -1))])

    def doubtful(self) -> int:
        return self._best(1.001 - self.margins)

    def unusual(self) -> int:
        ranks = np.argsort(np.argsort(self.space.strangeness, kind="stable"))
        return int(np.argmax(ranks * self.free + self.free))

    def rare(self) -> int:
        assert self.beliefs is not None
        number = int(np.where(self.counts > 0, self.counts, np.inf).argmin())
        self.counts[number] += 1
        return self._best(self.beliefs[:, number] + 1e-6)

    def reason(self, turn: int) -> str:
        reason, seen = _TURNS[turn % len(_TURNS)], self.counts[self.counts > 0]
        if turn < _OPENING or reason == RANDOM:  # The latter has no drawn image left to offer.
            return TYPICAL
        if self.beliefs is None or not len(seen):
            return TYPICAL if reason == TYPICAL else UNUSUAL
        if reason == RARE and turn // len(_TURNS) % 2 and len(seen) < 4:
            return UNUSUAL
        return TYPICAL if len(seen) > 2 and turn < _OPENING_EACH * len(seen) else reason

    def take(self, row: int) -> None:
        self.free[row], self.taken = False, np.append(self.taken, row)
        near = self.space.nearness(np.array([row]), self.space.witnesses)[0]
        self.cover = np.maximum(self.cover, near)


def picks(
    space: Space,
    y: np.ndarray,
    beliefs: np.ndarray | None,
    free: np.ndarray,
    drawn: np.ndarray,
    first: int,
) -> Iterator[Pick]:
    """Give the `free` rows, the most useful first. The `drawn` rows come only at random, in order.

    `beliefs` has each image's probabilities, if there are any yet. The turn of the `first` is the
    number of labels so far.
    """
    picker, waiting = _Picker(space, y, beliefs, free), deque(drawn[free[drawn]].tolist())
    picker.free[drawn] = False
    for turn in range(first, first + int(free.sum())):
        if waiting and (is_random_turn(turn) or not picker.free.any()):
            reason, row = RANDOM, waiting.popleft()
        else:
            reason = picker.reason(turn)
            row = getattr(picker, reason)()
        picker.take(row)
        yield Pick(row, reason)
