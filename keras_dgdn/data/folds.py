"""The folds: which images to hide in turn, so that a model can be judged on images it never saw."""

import dataclasses
from typing import NamedTuple

import numpy as np

from keras_dgdn.data import tags
from keras_dgdn.data.images import UNLABELED, Grouping

BY_GROUP, BY_IMAGE = "cross-validation", "cross-validation across groups"


class Fold(NamedTuple):
    """The rows that a model must not train on, labeled or not, and those of them to score."""

    hidden: np.ndarray
    scored: np.ndarray


@dataclasses.dataclass(frozen=True)
class Folds:
    """Everything that holds images out asks this object, so a group is always hidden whole.

    Attributes:
        strata: For each image, a class to spread evenly over the folds, or -1 if it has no label.
        units: A number for each image, which those of one group and copies of one picture share.
        fair: Whether each image's label may be scored.
    """

    strata: np.ndarray
    units: np.ndarray
    fair: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, grouping: Grouping | None = None) -> "Folds":
        """Make the folds for class numbers or rows of tags. Without groups, each image is one."""
        return cls(tags.strata(labels), *(grouping or Grouping.none(len(labels))))

    @classmethod
    def unlabeled(cls, grouping: Grouping) -> "Folds":
        """Make the folds for images whose labels play no part."""
        return cls(np.full(len(grouping.units), UNLABELED), *grouping)

    def subset(self, rows: np.ndarray) -> "Folds":
        """Give the folds of these rows alone."""
        return Folds(self.strata[rows], self.units[rows], self.fair[rows])

    def scoring_all(self) -> "Folds":
        """Give folds that score every label, for a use that makes no estimate from them."""
        return dataclasses.replace(self, fair=np.ones_like(self.fair))

    def _deal(self, units: np.ndarray, count: int) -> list[Fold]:
        y, units = self.strata, np.unique(units, return_inverse=True)[1]
        labeled = y != UNLABELED
        sizes, fair = np.bincount(y[labeled]), labeled & self.fair
        # Units are dealt in the order of their rarest class, which spreads each class evenly.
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

    def of_labels(self, count: int) -> tuple[list[Fold], str]:
        """Deal the labels into up to `count` folds of whole groups, and name the method.

        Where the groups are so few that most labels could not be hidden, images are dealt singly.
        """
        if not (self.strata != UNLABELED).any():
            return [], BY_GROUP
        folds, single = self._deal(self.units, count), self._deal(np.arange(len(self.units)), count)
        grouped, most = (sum(len(fold.scored) for fold in each) for each in (folds, single))
        return (folds, BY_GROUP) if 2 * grouped >= most else (single, BY_IMAGE)

    def of_images(self, count: int) -> list[np.ndarray]:
        """Cut all the rows into up to `count` parts of whole groups, unless one group has most.

        Each part is a stretch, since files that follow each other often show the same thing.
        """
        _, first, units, sizes = np.unique(self.units, True, True, True)
        if 2 * sizes.max() > len(units):
            units = first = np.arange(len(units))
            sizes = np.ones_like(units)
        order, ends = np.argsort(first), np.empty_like(sizes)
        ends[order] = np.cumsum(sizes[order])
        parts = ((ends * count - 1) // len(units))[units]
        return [np.flatnonzero(parts == part) for part in np.unique(parts)]
