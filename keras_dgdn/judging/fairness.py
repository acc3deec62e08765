"""Whether the labels that judge a model are a fair sample of the images that it will meet.

The unlabeled images stand for those. If the labeled ones were picked from among them at random,
nothing that has seen no label can tell the two apart. That is tested by their maximum mean
discrepancy (Gretton et al., 2012).
"""

from typing import NamedTuple

import numpy as np

from keras_dgdn.data.images import sample

# The test takes at most so many images of either kind, and is not made with fewer than the least.
_MOST_IMAGES, LEAST_IMAGES = 500, 6
# A difference is clear if at most this share of so many shuffles gives as large a one, and if it
# has this AUROC.
_CLEAR_CHANCE, _SHUFFLES, _CLEAR_AUROC = 0.01, 999, 0.65
# The likeness of two images falls to 1/e at this share of the usual squared distance.
_REACH = 0.25


class Difference(NamedTuple):
    """How two sets of images differ.

    Attributes:
        chance: How often a fair sample would differ as much.
        auroc: How well the sets can be told apart, where 0.5 is not at all and 1 is always.
    """

    chance: float
    auroc: float

    @property
    def is_clear(self) -> bool:
        """Whether it is neither luck nor too small to matter."""
        return self.chance <= _CLEAR_CHANCE and self.auroc >= _CLEAR_AUROC


def one_of_each_unit(rows: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Give a sample of these rows with one from each group, since a group's images look alike."""
    mixed = np.random.default_rng(0).permutation(rows)
    return sample(np.sort(mixed[np.unique(units[mixed], return_index=True)[1]]), _MOST_IMAGES)


def _likeness(points: np.ndarray, units: np.ndarray) -> np.ndarray:
    """How much more alike two images are than usual. Within a group, that says nothing."""
    points = (points - points.mean(axis=0)).astype("float32")
    lengths = np.square(points).sum(axis=1)
    squares = (lengths[:, None] + lengths - 2 * points @ points.T).clip(0)
    likeness, apart = (
        np.exp(-squares / (_REACH * np.median(squares) + 1e-12)),
        units[:, None] != units,
    )
    return apart * (likeness - likeness[apart].mean())


def difference(points: np.ndarray, labeled: np.ndarray, units: np.ndarray) -> Difference:
    """Compare the `labeled` images with the others. Each has a row of features and a group."""
    shuffled = np.random.default_rng(0).permuted(np.tile(labeled, (_SHUFFLES, 1)), axis=1)
    sides = np.vstack([labeled, shuffled])
    weights = np.where(sides, 1 / labeled.sum(), -1 / (~labeled).sum()).astype("float32")
    # For each way of taking sides, how much more each image is like the labeled ones.
    leaning = weights @ _likeness(points, units)
    gaps, own = (leaning * weights).sum(axis=1), leaning[0]
    auroc = np.mean(own[labeled][:, None] > own[~labeled])
    return Difference(float(np.mean(gaps >= gaps[0])), float(auroc))
