"""Images as points with few enough dimensions that a model on them is solved in a moment."""

import functools

import numpy as np

from keras_dgdn.data.images import sample
from keras_dgdn.learning.parts import Parts, evening

# The part that is expected to count most keeps the first many dimensions, and others the second.
_MAIN, _OTHERS, _FITTED = 256, 64, 2000
# How well the labels cover the folder is measured on this many images.
_WITNESSES = 3000
# An image covers those within about this share of the median distance, in so many dimensions.
_WIDTH, _DIMENSIONS = 0.35, 150


def _reduced(part: np.ndarray, size: int) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    some = part[sample(np.arange(len(part)), _FITTED)]
    centre, factors = some.mean(axis=0), evening(some.std(axis=0))
    if part.shape[1] <= size:
        return (part - centre) * factors
    axes = randomized_svd((some - centre) * factors, size, n_iter=2, random_state=0)[2]
    return part @ (axes * factors).T - centre @ (axes * factors).T


class Space:
    """The images' features, and a short form of them in which their nearness is measured.

    Args:
        parts: The features.
        strangeness: A number for each image that is higher for an unusual one. By default, its
            distance from the mean.

    Attributes:
        whole: The features as they were given.
        reduced: The same parts in fewer dimensions, each with a variance of about one in all.
    """

    def __init__(self, parts: Parts, strangeness: np.ndarray | None = None) -> None:
        weights = np.array(parts.expected[:-1])
        sizes = np.where(weights == weights.max(), _MAIN, _OTHERS)
        short = [_reduced(*each) for each in zip(parts.split(parts.rows), sizes, strict=True)]
        self.whole, self.reduced = parts, Parts.of(short, parts.expected)._replace(even=True)
        points = self.reduced.rows * np.repeat(np.sqrt(weights), self.reduced.widths).astype("f")
        lengths = np.linalg.norm(points, axis=1)
        self.strangeness = lengths if strangeness is None else strangeness
        self.witnesses = sample(np.arange(len(points)), _WITNESSES)
        points /= lengths[:, None] + 1e-9
        # The strongest directions are damped, since like classes differ in the weaker ones.
        variances, axes = np.linalg.eigh(points[self.witnesses].T @ points[self.witnesses])
        least = 1e-4 * variances[-1] + 1e-12
        points = points @ (axes * (variances.clip(0) + least) ** -0.25)[:, -_DIMENSIONS:]
        self._unit = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)

    def __len__(self) -> int:
        return len(self._unit)

    @functools.cached_property
    def _spread(self) -> float:
        some = self._unit[self.witnesses[:500]]
        return float(_WIDTH**2 * np.median(1 - some @ some.T) + 1e-6)

    def nearness(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Say, from 0 to 1, how well each of some images stands for each of some others."""
        return np.exp(((self._unit[rows] @ self._unit[others].T).clip(-1, 1) - 1) / self._spread)
