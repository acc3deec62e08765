"""A Gaussian over a backbone's patches, and the switches that pool an image by its surprise.

It is the generative model of a one-stage linear decoder, whose best weights have a closed form.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.layers import StochasticPooling2D
from keras_dgdn.layers.replicas import Tensor

# The switches' logits are a patch's log surprise times each of these. The first picks one or two
# places, and the second a region.
SHARPNESS = (8.0, 3.0)
# An image's surprise is the mean log surprise of this many patches, the most surprising ones.
_WORST = 3
# This many times the mean variance is added in every direction. Otherwise the faintest directions,
# which hold mostly noise, would count as much as those in which things differ.
_SHRINKAGE = 3.0
# Each place has a mean of its own, drawn toward that of all places as by this many more images.
_MEAN_PRIOR = 5
_FOLDS = 4


class _Moments:
    """Sums over the patches of some images, from which the Gaussian follows."""

    def __init__(self, count: int, sums: np.ndarray, products: np.ndarray) -> None:
        self.count, self.sums, self.products = count, sums, products

    @classmethod
    def of(cls, batches: Iterable[np.ndarray]) -> "_Moments":
        total = cls(0, np.zeros(()), np.zeros(()))
        for patches in batches:
            # Products about the batch's own mean lose few digits in float32.
            centre = patches.mean(axis=(0, 1))
            flat = (patches - centre).reshape(-1, len(centre))
            products = flat.T @ flat + len(flat) * np.outer(centre.astype("float64"), centre)
            total += cls(len(patches), patches.sum(axis=0, dtype="float64"), products)
        return total

    def __add__(self, other: "_Moments") -> "_Moments":
        sums, products = self.sums + other.sums, self.products + other.products
        return _Moments(self.count + other.count, sums, products)

    def gaussian(self) -> tuple[np.ndarray, np.ndarray]:
        """Each place's mean, and the matrix that gives the rest a variance of about one."""
        seen = self.sums / self.count
        means = seen + (seen.mean(axis=0) - seen) * _MEAN_PRIOR / (_MEAN_PRIOR + self.count)
        gaps = seen - means
        covariance = (self.products / self.count - seen.T @ seen + gaps.T @ gaps) / len(seen)
        variances, axes = np.linalg.eigh(covariance)
        variances = variances.clip(0)
        return means, axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-8)


class PatchDensity(keras.layers.Layer):
    """A patch's *surprise* is its squared Mahalanobis distance from the mean of its place."""

    def __init__(self, patch_shape: tuple[int, int, int], **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.rows, self.columns, channels = patch_shape
        self.means, self.whitening = (
            self.add_weight((rows, channels), start, trainable=False, name=name)
            for name, rows, start in (
                ("means", self.rows * self.columns, "zeros"),
                ("whitening", channels, "identity"),
            )
        )
        self.pool = StochasticPooling2D(
            patch_shape[:2], trainable=False, seed=0, dtype="float32", name="pool"
        )
        self.pool.build((None, *patch_shape[:2], len(SHARPNESS)))
        self.pool.log_scale.assign(np.log(SHARPNESS))
        self.built = True

    def fit(self, batches: Callable[[slice], Iterable[np.ndarray]], count: int) -> np.ndarray:
        """Fit to `count` images, of which `batches` gives the patches of any stretch.

        Returns each image's surprise under a Gaussian that was fitted without its part of them.
        The parts are stretches, since files that follow each other often show the same thing.
        """
        ends = np.linspace(0, count, min(_FOLDS, count) + 1).astype(int)
        parts = [slice(start, end) for start, end in itertools.pairwise(ends)]
        moments, found = [_Moments.of(batches(part)) for part in parts], []
        for own, part in zip(moments, parts, strict=True):
            self._assign([each for each in moments if each is not own] or moments)
            for patches in batches(part):
                surprise = self.log_surprise(ops.convert_to_tensor(patches) - self.means)
                found.append(ops.convert_to_numpy(self.image_surprise(surprise)))
        self._assign(moments)
        return np.concatenate(found)

    def _assign(self, moments: list[_Moments]) -> None:
        means, whitening = sum(moments[1:], moments[0]).gaussian()
        self.means.assign(means)
        self.whitening.assign(whitening)

    def log_surprise(self, residuals: Tensor) -> Tensor:
        """(n, places), for (n, places, channels) patches less their `means`."""
        return ops.log(ops.mean(ops.square(ops.matmul(residuals, self.whitening)), axis=2) + 1e-4)

    def image_surprise(self, log_surprise: Tensor) -> Tensor:
        """One number for each image."""
        return ops.mean(ops.top_k(log_surprise, min(_WORST, self.rows * self.columns))[0], axis=1)

    def switches(self, log_surprise: Tensor) -> Tensor:
        """The expected switches of a block that covers the map, (n, places, sharpnesses)."""
        maps = ops.stack([self.as_map(log_surprise)] * len(SHARPNESS), axis=3)
        return ops.softmax(self.pool.stack(maps)[1], axis=1)

    def as_map(self, values: Tensor) -> Tensor:
        """(n, rows, columns), for a value at each place."""
        return ops.reshape(values, (-1, self.rows, self.columns))
