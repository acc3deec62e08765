"""Dealing labeled images into folds, which cross-validation hides in turn."""

from typing import NamedTuple

import numpy as np

from keras_dgdn.data.images import UNLABELED, Grouping

BY_GROUP, BY_IMAGE = "cross-validation", "cross-validation across groups"


class Fold(NamedTuple):
    """The rows that a model must not train on, labeled or not, and those of them to score."""

    hidden: np.ndarray
    scored: np.ndarray


def _deal(y: np.ndarray, grouping: Grouping, count: int) -> list[Fold]:
    labeled, units = y != UNLABELED, np.unique(grouping.units, return_inverse=True)[1]
    sizes, fair = np.bincount(y[labeled]), labeled & grouping.fair
    # Units are dealt in the order of their rarest class, which spreads each class over the folds.
    rarest = np.full(units.max() + 1, np.inf)
    np.minimum.at(rarest, units[fair], sizes[y[fair]] + y[fair] / len(sizes))
    order = np.random.default_rng(0).permutation(len(rarest))
    order = order[np.argsort(rarest[order], kind="stable")][: np.isfinite(rarest).sum()]
    folds = []
    for turn in range(count):
        hidden = np.isin(units, order[turn::count])
        left = np.bincount(y[labeled & ~hidden], minlength=len(sizes))
        # A model cannot give a class that it has never seen, so a class's last labels stay.
        hidden &= ~np.isin(units, units[labeled & (left[y] == 0)])
        if (hidden & fair).any():
            folds.append(Fold(np.flatnonzero(hidden), np.flatnonzero(hidden & fair)))
    return folds


def deal(y: np.ndarray, grouping: Grouping | None, count: int) -> tuple[list[Fold], str]:
    """Up to `count` folds of whole units, and the name of the method.

    Where the groups are so few that most labels could not be hidden, images are dealt one by one.
    """
    grouping = grouping or Grouping.none(len(y))
    folds = _deal(y, grouping, count)
    single = _deal(y, grouping._replace(units=np.arange(len(y))), count)
    grouped, most = (sum(len(fold.scored) for fold in each) for each in (folds, single))
    return (folds, BY_GROUP) if 2 * grouped >= most else (single, BY_IMAGE)
