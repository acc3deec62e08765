"""A prior over the code that is fitted to the training images' codes.

Training pulls the codes toward N(0, I) but does not get them there, least of all with labels, which
push the classes apart. Most of that Gaussian then decodes to no image at all.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.layers.replicas import Tensor

_COMPONENTS, _RANK = 40, 16
# With very many classes, the rank falls so that there are about this many directions in all.
_DIRECTIONS = 2048
# A component is given at least this many codes, where its class has them.
_MEMBERS = 40
_UNUSED = -1e9


def _clusters(codes: np.ndarray, most: int) -> list[np.ndarray]:
    """The rows of each of at most `most` groups of near codes."""
    from sklearn.cluster import KMeans

    count = min(most, len(np.unique(codes.round(4), axis=0)) // _MEMBERS)
    if count < 2:
        return [np.arange(len(codes))]
    found = KMeans(count, n_init=1, max_iter=50, random_state=0).fit_predict(codes)
    return [np.flatnonzero(found == number) for number in np.unique(found)]


class CodeMixture(keras.layers.Layer):
    """Gaussians, each of one class. Until it is fitted, all are N(0, I).

    Each has a deviation along every axis, which it stretches by `gains` along a few `directions`.
    """

    def __init__(self, code_size: int, classes: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.classes, self.per_class = classes, max(1, _COMPONENTS // classes)
        count = classes * self.per_class
        rank = max(1, min(_RANK, code_size // 2, _DIRECTIONS // count))

        def weight(name: str, shape: tuple[int, ...], value: float) -> Any:
            start = keras.initializers.Constant(value)
            return self.add_weight((count, *shape), start, trainable=False, name=name)

        self.log_shares = weight("log_shares", (), -math.log(count))
        self.means = weight("means", (code_size,), 0)
        self.deviations = weight("deviations", (code_size,), 1)
        self.directions = weight("directions", (rank, code_size), 0)
        self.gains = weight("gains", (rank,), 1)
        self.built = True

    def fit(self, codes: np.ndarray, variances: np.ndarray, classes: np.ndarray) -> None:
        """Fit images' posteriors, given as means and variances, and their class numbers."""
        count, rank, size = self.directions.shape
        shares, gains = np.full(count, _UNUSED), np.ones((count, rank))
        means, deviations = np.zeros((count, size)), np.ones((count, size))
        directions = np.zeros((count, rank, size))
        codes, overall = codes.astype("float64"), codes.var(axis=0) + 1e-6
        for number in np.unique(classes):
            own = np.flatnonzero(classes == number)
            groups = _clusters(codes[own], self.per_class)
            for k, group in enumerate(groups, start=number * self.per_class):
                rows = own[group]
                shares[k], means[k] = math.log(len(rows) / len(codes)), codes[rows].mean(axis=0)
                spread = (codes[rows] - means[k]) / math.sqrt(len(rows))
                _, lengths, axes = np.linalg.svd(spread, full_matrices=False)
                kept = min(rank, max(1, len(rows) // 3))
                factors = lengths[:kept, None] * axes[:kept]
                rest = np.square(lengths[kept:, None] * axes[kept:]).sum(axis=0)
                # The last term keeps a group of few codes from being too narrow.
                deviations[k] = np.sqrt(rest + variances[rows].mean(axis=0) + overall / len(rows))
                _, lengths, directions[k, :kept] = np.linalg.svd(factors / deviations[k], False)
                gains[k, :kept] = np.sqrt(1 + lengths**2)
        self.set_weights([shares, means, deviations, directions, gains])

    def log_density(self, codes: Tensor) -> Tensor:
        """For each code."""
        even = (codes[None] - self.means[:, None]) / self.deviations[:, None]
        along = ops.matmul(even, ops.transpose(self.directions, (0, 2, 1)))
        even = even - ops.matmul(along * (1 - 1 / self.gains[:, None]), self.directions)
        volume = ops.sum(ops.log(self.deviations), axis=1) + ops.sum(ops.log(self.gains), axis=1)
        volume += self.means.shape[1] * math.log(2 * math.pi) / 2
        joint = (self.log_shares - volume)[:, None] - ops.sum(even * even, axis=2) / 2
        return ops.logsumexp(joint, axis=0)

    def seen(self) -> np.ndarray:
        """Whether each class had any code."""
        return (self.log_shares.numpy() > _UNUSED).reshape(-1, self.per_class).any(axis=1)

    def draw(self, classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A code for each class number, or from the whole mixture for -1."""
        shares, means, deviations, directions, gains = self.get_weights()
        owners, chosen = np.arange(len(shares)) // self.per_class, np.empty(len(classes), int)
        for number in np.unique(classes):
            odds = np.exp(shares.astype("float64")) * ((owners == number) | (number < 0))
            rows = classes == number
            chosen[rows] = random.choice(len(odds), rows.sum(), p=odds / odds.sum())
        even = random.standard_normal((len(classes), means.shape[1]), "float32")
        along = np.einsum("nd,nrd->nr", even, directions[chosen]) * (gains[chosen] - 1)
        even += np.einsum("nr,nrd->nd", along, directions[chosen])
        return means[chosen] + even * deviations[chosen]
