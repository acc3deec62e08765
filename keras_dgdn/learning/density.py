"""A Gaussian over a backbone's patches, and the switches that pool an image by its surprise.

It is the generative model of a one-stage linear decoder, whose best weights have a closed form.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from keras_dgdn.data.folds import Folds
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.tracing.numpy_ops import Ops, Value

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
FOLDS = 4


class Places(NamedTuple):
    """For each image and place: the patch less its mean, its log surprise, and its switches."""

    residuals: Value
    log_surprise: Value
    switches: Value


def widths(backbone: PatchBackbone) -> list[int]:
    """Give the length of each part of an image's description on this backbone."""
    return [*backbone.widths, *[backbone.channels] * len(SHARPNESS), 1]


class Density(NamedTuple):
    """A patch's *surprise* is its squared Mahalanobis distance from the mean of its place.

    Attributes:
        means: A row for each place.
        whitening: The matrix that gives a patch less its mean a variance of about one.
    """

    means: Value
    whitening: Value

    def summary_size(self, features: Value) -> int:
        """Say how many of an image's features come before its patches."""
        return features.shape[1] - self.means.shape[0] * self.means.shape[1]

    def places(self, ops: Ops, features: Value) -> Places:
        """Work out what the Gaussian and the switches make of a backbone's features."""
        patches = ops.reshape(features[:, self.summary_size(features) :], (-1, *self.means.shape))
        residuals = patches - self.means
        distances = ops.mean(ops.square(ops.matmul(residuals, self.whitening)), axis=2)
        surprise = ops.log(distances + 1e-4)
        logits = (
            ops.reshape(surprise, (-1, 1, self.means.shape[0]))
            * np.array(SHARPNESS, "float32")[:, None]
        )
        return Places(residuals, surprise, ops.softmax(logits))

    def describe(self, ops: Ops, features: Value, places: Places | None = None) -> Value:
        """Give each image's *description*, which is far smaller than the backbone's features.

        It has the summary of each stage, then the patches as each kind of switch pools them, and
        last the image's surprise. Only a heat map needs the patches themselves.
        """
        (count, channels), places = self.means.shape, places or self.places(ops, features)
        pooled = ops.matmul(places.switches, places.residuals)
        pooled = ops.reshape(pooled, (-1, len(SHARPNESS) * channels))
        worst = ops.top_k(places.log_surprise, min(_WORST, count))[0]
        summaries = features[:, : self.summary_size(features)]
        return ops.concatenate([summaries, pooled, ops.mean(worst, axis=1, keepdims=True)], axis=1)


@dataclasses.dataclass(frozen=True)
class _Moments:
    """Sums over the patches of some images, from which the Gaussian follows."""

    count: int
    sums: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, patches: np.ndarray) -> "_Moments":
        # Products about the batch's own mean lose few digits in float32.
        centre = patches.mean(axis=(0, 1))
        flat = (patches - centre).reshape(-1, len(centre))
        products = flat.T @ flat + len(flat) * np.outer(centre.astype("float64"), centre)
        return cls(len(patches), patches.sum(axis=0, dtype="float64"), products)

    @classmethod
    def total(cls, parts: Iterable["_Moments"]) -> "_Moments":
        found = cls(0, np.zeros(()), np.zeros(()))
        for part in parts:
            sums, products = found.sums + part.sums, found.products + part.products
            found = cls(found.count + part.count, sums, products)
        return found

    def density(self) -> Density:
        seen = self.sums / self.count
        means = seen + (seen.mean(axis=0) - seen) * _MEAN_PRIOR / (_MEAN_PRIOR + self.count)
        gaps = seen - means
        covariance = (self.products / self.count - seen.T @ seen + gaps.T @ gaps) / len(seen)
        variances, axes = np.linalg.eigh(covariance)
        variances = variances.clip(0)
        whitening = axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-8)
        return Density(means.astype("float32"), whitening.astype("float32"))


def fit(
    batches: Callable[[np.ndarray], Iterable[np.ndarray]], shape: tuple[int, int], folds: Folds
) -> tuple[Density, np.ndarray]:
    """Fit the Gaussian, and give each image's surprise under one that was fitted without it.

    Args:
        batches: Gives the features of some rows, a few at a time.
        shape: How many patches an image has, and the length of each.
        folds: Which images belong together.
    """
    parts, size = folds.of_images(FOLDS), shape[0] * shape[1]
    moments = [
        _Moments.total(_Moments.of(each[:, -size:].reshape(-1, *shape)) for each in batches(part))
        for part in parts
    ]
    surprise = np.empty(len(folds.units), "float32")
    for own, part in zip(moments, parts, strict=True):
        others = _Moments.total([each for each in moments if each is not own] or moments).density()
        found = (others.describe(numpy_ops, each)[:, -1] for each in batches(part))
        surprise[part] = np.concatenate(list(found))
    return _Moments.total(moments).density(), surprise
