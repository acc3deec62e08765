"""A backbone's features on disk, under their pixels' digest, so that each is computed once."""

import functools
import hashlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.storage import cache_folder
from keras_dgdn.backbones.backbone import Backbone
from keras_dgdn.data.images import Images, Track, untracked
from keras_dgdn.data.store import Store

# Part of the cache's name. Raise it when the same pixels get other features.
_VERSION = 2
_BATCH = 16


def _digests(images: Any) -> list[bytes]:
    return [hashlib.sha256(image.tobytes()).digest() for image in np.asarray(images, "float32")]


class FeatureCache:
    """The features that one backbone gives for images on one pixel scale."""

    def __init__(self, backbone: Backbone, scale: Preprocessing, folder: Path) -> None:
        self._size, self._compute = backbone.size, backbone.compiled(scale.low, scale.high)
        self._scale, self._folder = scale, folder
        layout = (backbone.checksum, backbone.input_shape, backbone.size, scale)
        self._name = f"features-{_VERSION}-{hashlib.sha256(repr(layout).encode()).hexdigest()[:20]}"

    @functools.cached_property
    def _store(self) -> Store:
        """Networks with equal weights can still differ, so each file holds one probe's features."""
        scale = self._scale
        probe = np.random.default_rng(0).uniform(scale.low, scale.high, (1, *scale.image_shape))
        expected = self._compute(probe.astype("float32"))[0]
        for turn in itertools.count():
            store = Store(self._folder / f"{self._name}-{turn}.sqlite")
            if (found := store.get([b"probe"])[0]) is None:
                store.put([(b"probe", expected.tobytes())])
                break
            gap = np.abs(np.frombuffer(found, expected.dtype) - expected).max()
            if gap <= 1e-2 * np.abs(expected).max():
                break
        return store

    def rows(self, images: Callable[[Any], Any], digests: list[bytes], keep: bool) -> np.ndarray:
        """The features for these digests. `images` gives the pixels at places that lack them."""
        rows, lacking = np.empty((len(digests), self._size), "float32"), []
        for i, found in enumerate(self._store.get(digests)):
            if found:
                rows[i] = np.frombuffer(found, "float32")
            else:
                lacking.append(i)
        for start in range(0, len(lacking), _BATCH):
            new = lacking[start : start + _BATCH]
            rows[new] = self._compute(images(np.array(new)))
            if keep:
                self._store.put((digests[i], rows[i].tobytes()) for i in new)
        return rows

    def keep(self, images: Any, track: Track = untracked) -> Images:
        """The images' features, which stay on disk until they are indexed."""
        digests: list[bytes] = []
        for start in range(0, len(images), _BATCH):
            digests += _digests(images[start : start + _BATCH])
        kept = _Kept(self, images, digests)
        lacking = np.flatnonzero(np.logical_not(self._store.has(digests)))
        if starts := range(0, len(lacking), _BATCH):
            for start in track(starts, "Computing features", len(starts)):
                kept[lacking[start : start + _BATCH]]
        return Images(kept, np.arange(len(digests)), (self._size,))

    def read(self, images: np.ndarray) -> np.ndarray:
        """The images' features. None are added, so predicting does not fill the disk."""
        if any(self._folder.glob(f"{self._name}-*")):
            return self.rows(images.__getitem__, _digests(images), keep=False)
        starts = range(0, len(images), _BATCH)
        return np.concatenate([self._compute(images[i : i + _BATCH]) for i in starts])


class _Kept:
    """Some images' features. Any that the cache has lost are computed again."""

    def __init__(self, cache: FeatureCache, images: Any, digests: list[bytes]) -> None:
        self._cache, self._images, self._digests = cache, images, digests

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        digests = [self._digests[row] for row in rows]
        return self._cache.rows(lambda some: self._images[rows[some]], digests, keep=True)


_kept_open = functools.lru_cache(maxsize=2)(FeatureCache)


def open_cache(backbone: Backbone, scale: Preprocessing) -> FeatureCache:
    """The cache for these, which stays open between calls."""
    return _kept_open(backbone, scale, cache_folder())
