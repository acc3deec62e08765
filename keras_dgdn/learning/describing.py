"""Fitting the patches' Gaussian to some images, and describing each image by it."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime.storage import replacing
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping, Images, Track, sample, untracked
from keras_dgdn.features import cache as caches
from keras_dgdn.features.cache import FeatureCache
from keras_dgdn.learning import density as densities
from keras_dgdn.learning.density import Density
from keras_dgdn.tracing import numpy_ops

# The Gaussian is fitted to at most this many images, and fewer if they have more patches than this.
_FITTED_IMAGES, _FITTED_PATCHES = 2000, 1_000_000
_BATCH_IMAGES, _BATCH_VALUES = 16, 2**22
# The last result for each backbone is kept, unless it would take more than this share of the cache.
_KEPT_SHARE = 0.05


class Described(NamedTuple):
    """Some training images, as the Gaussian that was fitted to them sees them.

    Attributes:
        density: That Gaussian.
        descriptions: A row for each image.
        grouping: Which of the images belong together.
        fitted: The rows that the Gaussian was fitted to.
        surprise: The surprise of those rows, each under a Gaussian that had not seen it.
    """

    density: Density
    descriptions: np.ndarray
    grouping: Grouping
    fitted: np.ndarray
    surprise: np.ndarray


def _batches(features: Images, rows: np.ndarray) -> list[np.ndarray]:
    size = max(1, min(_BATCH_IMAGES, _BATCH_VALUES // features.shape[1]))
    return np.split(rows, range(size, len(rows), size))


def descriptions(density: Density, features: Images, track: Track = untracked) -> np.ndarray:
    """Describe each image by its features, of which only a few are in memory at a time."""
    batches, found = _batches(features, np.arange(len(features))), None
    for rows in track(batches, "Describing the images", len(batches)):
        some = density.describe(numpy_ops, features[rows])
        found = np.empty((len(features), some.shape[1]), "float32") if found is None else found
        found[rows] = some
    assert found is not None
    return found


def fit(
    cache: FeatureCache, images: Any, grouping: Grouping | None, track: Track = untracked
) -> Described:
    """Fit the Gaussian to these images and describe them. Without groups, copies stay together.

    No label plays a part in this. So the result is kept, and a run with new labels starts from it.
    """
    digests = cache.digests(images)
    copies = np.unique(np.array(digests, object), return_inverse=True)[1]
    grouping = grouping or Grouping.none(len(digests))._replace(units=copies)
    *grid, channels = cache.backbone.patch_shape  # type: ignore[attr-defined]
    places = int(np.prod(grid))
    fitted = sample(np.arange(len(digests)), min(_FITTED_IMAGES, _FITTED_PATCHES // places))
    folds, path = Folds.unlabeled(grouping).subset(fitted), cache.path.with_suffix(".npz")
    parts = (part.tobytes() for part in folds.of_images(densities.FOLDS))
    key = hashlib.sha256(b"|".join([*digests, *parts])).hexdigest()
    with contextlib.suppress(Exception), path.open("rb") as file, np.load(file) as kept:
        if kept["key"] == key:  # A file that is missing or damaged is made again.
            density = Density(kept["means"], kept["whitening"])
            return Described(density, kept["descriptions"], grouping, fitted, kept["surprise"])
    some = images.subset(fitted) if isinstance(images, Images) else images[fitted]
    features = cache.keep(some, track, [digests[row] for row in fitted])

    def batches(rows: np.ndarray) -> Iterator[np.ndarray]:
        return (features[batch] for batch in _batches(features, rows))

    density, surprise = densities.fit(batches, (places, channels), folds)
    found = descriptions(density, cache.on_demand(images, digests), track)
    if found.nbytes + density.means.nbytes <= _KEPT_SHARE * caches.limit():
        with contextlib.suppress(OSError), replacing(path) as draft:
            np.savez(draft, key=key, descriptions=found, surprise=surprise, **density._asdict())
    return Described(density, found, grouping, fitted, surprise)
