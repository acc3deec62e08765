"""A mixture of Gaussians over patches, wherever in an image they lie.

Each *mode* is one way in which a patch may look. The modes share the shape of their covariance,
and each has its own size. A patch is as surprising as it is far from the mode that suits it best.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from keras_dgdn.tracing import numpy_ops
from keras_dgdn.tracing.numpy_ops import Ops, Value

# This many times the mean variance is added in every direction. Otherwise the faintest directions,
# which hold mostly noise, would count as much as those in which things differ.
_SHRINKAGE = 3.0
# A mode's size is drawn toward the mean size as by this many more patches. A distance is divided by
# the size to this power, so that a busy place may vary more than a plain one.
_SIZE_PRIOR, _SIZE_POWER = 10, 0.75
# The usual distance is about one. This is added to each, so that an exact match has a logarithm.
_FLOOR = 0.01
# A distance below this share of a patch's squared length is mostly rounding.
_ROUNDING = 1e-5
# Patches are sorted into modes by so many of their main directions, which is three times as quick.
_DIRECTIONS = 128
# A patch is drawn as a seed in proportion to this power of its squared distance from the others.
_GREED = 4
PATCHES_FOR_A_MODE, _SEEDINGS = 4, 8
# So many distances are computed at a time, which a processor's cache can hold.
_CHUNK = 2**20


class Modes(NamedTuple):
    """The mixture, in the form in which one product of matrices gives every distance.

    Attributes:
        origin: The mean patch.
        whitening: The matrix that evens out the modes' covariance.
        table: A column for each mode. It multiplies a whitened patch, its squared length and 1.
    """

    origin: Value
    whitening: Value
    table: Value

    def _rows(self, ops: Ops, patches: Value) -> Value:
        white = ops.matmul(patches - self.origin, self.whitening)
        lengths = ops.sum(ops.square(white), axis=2, keepdims=True)
        return ops.concatenate([white, lengths, lengths * 0.0 + 1.0], axis=2)

    def log_distances(self, ops: Ops, patches: Value) -> Value:
        """Give the log of each patch's distance, for patches of the shape (images, places, n)."""
        nearest = ops.min(ops.matmul(rows := self._rows(ops, patches), self.table), axis=2)
        least = rows[:, :, rows.shape[2] - 2] * _ROUNDING
        return ops.log(ops.maximum(nearest, least) + _FLOOR)

    def unexplained(self, patches: np.ndarray) -> np.ndarray:
        """Give each whitened patch less the centre of the mode that suits it best."""
        rows, centres = self._rows(numpy_ops, patches), self.table[:-2] / self.table[-2] / -2
        return rows[..., :-2] - centres.T[(rows @ self.table).argmin(axis=2)]


def _lengths(x: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", x, x)


def _nearest(x: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest centre of each row that ends in a 1, and a nearness that any call may compare."""
    table = np.vstack([centres[:, :-1].T, np.square(centres[:, :-1]).sum(axis=1) / -2])
    owners, nearness = np.empty(len(x), int), np.empty(len(x), "float32")
    for start in range(0, len(x), size := max(64, _CHUNK // len(centres))):
        own, products = slice(start, start + size), x[start : start + size] @ table
        owners[own] = products.argmax(axis=1)
        nearness[own] = products[np.arange(len(products)), owners[own]]
    return owners, nearness


def _seeded(x: np.ndarray, count: int, rare_too: bool) -> np.ndarray:
    """Each row's nearest seed. With `rare_too`, most seeds are drawn far from the earlier ones."""
    random, lengths = np.random.default_rng(0), _lengths(x[:, :-1])
    owners, best, chances = np.zeros(len(x), int), np.full(len(x), -np.inf), np.zeros(len(x))
    for numbers in filter(len, np.array_split(np.arange(count), _SEEDINGS if rare_too else 1)):
        seeds = x[np.argsort(-chances - random.gumbel(size=len(x)))[: len(numbers)]]
        own, nearness = _nearest(x, seeds)
        owners, best = np.where(nearness > best, numbers[own], owners), np.maximum(best, nearness)
        chances = _GREED * np.log((lengths - 2 * best).clip(1e-30))
    return owners


def _means(x: np.ndarray, owners: np.ndarray) -> np.ndarray:
    shares, places = 1 / np.bincount(owners)[owners], np.arange(len(x))
    return sparse.csr_array((shares, (owners, places)), dtype="float32") @ x


def _axes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances of centred rows from the least up, and their directions."""
    some = x[:: 1 + len(x) // 20_000]
    variances, axes = np.linalg.eigh(np.float64(some.T @ some / len(some)))
    return variances.clip(0), axes


def _sorted(x: np.ndarray, count: int, rare_too: bool) -> np.ndarray:
    """The number of each patch's mode, after seeding as in k-means++ and a round of k-means."""
    x = np.hstack([x @ np.float32(_axes(x)[1][:, -_DIRECTIONS:]), np.ones((len(x), 1), "float32")])
    owners = np.unique(_seeded(x, count, rare_too), return_inverse=True)[1]
    return np.unique(_nearest(x, _means(x, owners))[0], return_inverse=True)[1]


def fit(patches: np.ndarray, most: int, rare_too: bool, given: np.ndarray | None = None) -> Modes:
    """Fit at most so many modes to some patches. Each of the `given` patches is one more mode.

    With `rare_too`, a look that few patches have gets a mode of its own. Without it the modes
    follow the common looks, so that a few faulty images teach the mixture little.
    """
    x = patches - (origin := patches.mean(axis=0))
    owners = _sorted(x, max(1, min(most, len(x) // PATCHES_FOR_A_MODE)), rare_too)
    centres = np.vstack([_means(x, owners), *([] if given is None else [given - origin])])
    x -= centres[owners]
    variances, axes = _axes(x)
    whitening = np.float32(axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-8))
    counts = np.bincount(owners, minlength=len(centres))
    # A patch has drawn its centre toward itself, so a new one would lie this much farther.
    distances = _lengths(x @ whitening) * ((counts + 1) / (counts - 1).clip(1))[owners]
    usual = max(float(distances.mean()), 1e-2)
    totals = np.bincount(owners, distances / usual, len(centres))
    sizes = (totals + _SIZE_PRIOR) / (counts + _SIZE_PRIOR)
    # A given patch stands alone for its look, so others of that look lie twice as far from it.
    sizes[counts == 0] = 2 ** (1 / _SIZE_POWER)
    white = centres @ (whitening := whitening / np.float32(np.sqrt(usual)))
    table = np.vstack([-2 * white.T, np.ones(len(white)), np.square(white).sum(axis=1)])
    return Modes(origin[None], whitening, np.float32(table / sizes**_SIZE_POWER))
