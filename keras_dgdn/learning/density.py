"""How surprising each of a backbone's patches is, and the switches that pool an image by that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.learning import limits, products
from keras_dgdn.learning.modes import Modes
from keras_dgdn.tracing.numpy_ops import Ops, Value

# The logits of two kinds of switch are a patch's log distances times these. The first kind picks
# the one or two most surprising places. The second picks the region that differs most from its
# places' means, which is where an object lies even if every part of it is familiar.
SHARPNESS = (8.0, 3.0)
# An image's surprise is the mean of its most surprising patches: so many for each 256 of a window.
_WORST = 3
# A large defect makes every patch somewhat more surprising. An image has drifted only if its calm
# patches have risen by this share of what its worst ones have. A tenth of the patches are calm.
_AS_MUCH, _CALM = 0.8, 0.1


def widths(backbone: PatchBackbone) -> list[int]:
    """Give the length of each part of an image's description on this backbone."""
    return [*backbone.widths, *[backbone.channels] * len(SHARPNESS), 1]


def worst_count(backbone: PatchBackbone) -> int:
    """Say how many patches make an image's surprise on this backbone."""
    rows, columns, _ = backbone.patch_shape
    return max(_WORST, round(_WORST * rows * columns / np.prod(backbone.windows) / 256))


class Surprise(NamedTuple):
    """What a density makes of some images.

    Attributes:
        distances: Every patch's log distance from the mode that suits it best.
        from_mean: Every patch's log distance from the mean of its place.
        scaled: The `distances` on the scale of the image's product.
        drift: A score that is above 1 where the whole image has changed, and not only some places.
    """

    distances: Value
    from_mean: Value
    scaled: Value
    drift: Value = None


def calm(ops: Ops, distances: Value) -> Value:
    """Give the distance below which each image's calmest patches lie."""
    count = max(1, round(_CALM * distances.shape[1]))
    return ops.min(ops.top_k(distances * -1.0, count)[0], axis=1) * -1.0


def _worst(ops: Ops, scores: Value, count: Any) -> Value:
    found = ops.top_k(scores, min(int(count), scores.shape[1]))[0]
    return ops.mean(found, axis=1, keepdims=True)


def _from_mean(ops: Ops, residuals: Value, whitening: Value) -> Value:
    return ops.log(ops.mean(ops.square(ops.matmul(residuals, whitening)), axis=2) + 1e-4)


class Mixture(NamedTuple):
    """The `Modes` of each product, stacked. An image is judged by those of its own product.

    Attributes:
        chooser: Gives each product a score, from an image's summaries and a 1.
        lines: For each product, the `limits.line` of its surprise, and then the usual `calm` and
            how far above that a good image's may lie.
        worst: How many patches make an image's surprise.
    """

    origins: np.ndarray
    whitenings: np.ndarray
    tables: np.ndarray
    chooser: np.ndarray
    lines: np.ndarray
    worst: np.ndarray

    @classmethod
    def of(
        cls,
        each: Sequence[Modes],
        chooser: np.ndarray,
        lines: Sequence[Sequence[float]],
        worst: int,
    ) -> "Mixture":
        """Stack the products' modes. One with fewer modes than another repeats its last."""
        origins, whitenings, tables = zip(*each, strict=True)
        most = max(table.shape[1] for table in tables)
        padded = [np.pad(table, [(0, 0), (0, most - table.shape[1])], "edge") for table in tables]
        stacked = (np.array(part, "float32") for part in (origins, whitenings, padded))
        return cls(*stacked, chooser, np.array(lines, "float32"), np.array(worst))  # type: ignore[call-arg]

    def __call__(self, ops: Ops, summaries: Value, patches: Value, residuals: Value) -> Surprise:
        parts = self.origins, self.whitenings, self.tables, self.lines[:, None]
        own = [part[0] for part in parts]
        if len(self.lines) > 1:
            numbers = products.numbers(self.chooser, summaries, ops)
            own = [ops.take(part, numbers, axis=0) for part in parts]
        line, distances = own.pop(), Modes(*own).log_distances(ops, patches)
        line = line if len(self.lines) > 1 else line[None]
        scaled = limits.on_line(distances, line[:, :, 0], line[:, :, 1])
        rise = _worst(ops, distances, self.worst)[:, 0] - line[:, 0, 0]
        reach = ops.maximum(rise * _AS_MUCH, line[:, 0, 3])
        drift = (calm(ops, distances) - line[:, 0, 2]) / reach
        return Surprise(distances, _from_mean(ops, residuals, own[1]), scaled, drift)


class Gaussian(NamedTuple):
    """One Gaussian about the mean of each place, as stored models have it that have no mixture."""

    whitening: Value
    worst: int = _WORST

    def __call__(self, ops: Ops, summaries: Value, patches: Value, residuals: Value) -> Surprise:
        return Surprise(*[_from_mean(ops, residuals, self.whitening)] * 3)


class Places(NamedTuple):
    """For each image and place: the patch less its mean, its surprise, and its switches."""

    residuals: Value
    log_surprise: Value
    switches: Value
    drift: Value


class Density(NamedTuple):
    """What the training images' patches are like.

    Attributes:
        means: The mean patch of each place. A classifier sees how the patches differ from these.
        surprise: Says how surprising each patch is.
    """

    means: Value
    surprise: Mixture | Gaussian

    def split(self, ops: Ops, features: Value) -> tuple[Value, Value]:
        """Cut a backbone's features into each image's summaries and its patches."""
        first = features.shape[1] - self.means.shape[0] * self.means.shape[1]
        return features[:, :first], ops.reshape(features[:, first:], (-1, *self.means.shape))

    def places(self, ops: Ops, features: Value) -> Places:
        """Work out what the density and the switches make of a backbone's features."""
        summaries, patches = self.split(ops, features)
        *both, scaled, drift = self.surprise(
            ops, summaries, patches, residuals := patches - self.means
        )
        logits = ops.reshape(ops.concatenate(both, axis=1), (-1, 2, self.means.shape[0]))
        switches = ops.softmax(logits * np.array(SHARPNESS, "float32")[:, None])
        return Places(residuals, scaled, switches, drift)

    def describe(self, ops: Ops, features: Value, places: Places | None = None) -> Value:
        """Give each image's *description*, which is far smaller than the backbone's features.

        It has the summary of each stage, then the patches as each kind of switch pools them, and
        last the image's surprise. Only a heat map needs the patches themselves.
        """
        channels, places = self.means.shape[1], places or self.places(ops, features)
        pooled = ops.matmul(places.switches, places.residuals)
        pooled = ops.reshape(pooled, (-1, len(SHARPNESS) * channels))
        surprise = _worst(ops, places.log_surprise, self.surprise.worst)
        return ops.concatenate([self.split(ops, features)[0], pooled, surprise], axis=1)
