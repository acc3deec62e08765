"""A backbone's features on disk, under their pixels' digest, so that each is computed once."""

import contextlib
import functools
import hashlib
import itertools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.storage import cache_folder
from keras_dgdn.data.images import Images, Track, untracked
from keras_dgdn.data.store import Store
from keras_dgdn.features import keys
from keras_dgdn.features.backbone import Backbone

# Part of the cache's name. Raise it when the same pixels get other features.
_VERSION = 2
# The backbone takes this many images at once, or fewer where they would have more pixels than this.
_BATCH, _BATCH_PIXELS = 16, 16 * 224**2
_USUAL_GIGABYTES = "10"
# A network with fewer weights is done in Keras before it could be converted.
_WORTH_CONVERTING = 1_000_000


def _limit() -> float:
    """The most bytes that all the cached features may take together."""
    given = os.environ.get("DGDN_CACHE_GB") or _USUAL_GIGABYTES
    with contextlib.suppress(ValueError):
        if 0 < float(given) < math.inf:
            return 1e9 * float(given)
    raise InputError(f"Expected DGDN_CACHE_GB to be a number above 0. Found: {given!r}.")


def _on_a_cpu_with_tensorflow() -> bool:
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return not tf.config.get_visible_devices("GPU")


class FeatureCache:
    """The features that one backbone gives for images on one pixel scale.

    Attributes:
        name: How the names of its files start.
    """

    def __init__(self, backbone: Backbone, scale: Preprocessing, folder: Path) -> None:
        self._backbone, self._size = backbone, backbone.size
        self._scale, self._folder = scale, folder
        self.batch = min(_BATCH, max(1, _BATCH_PIXELS // math.prod(scale.image_shape[:2])))
        layout = (backbone.checksum, backbone.input_shape, backbone.size, scale, *scale.ranges)
        self.name = f"features-{_VERSION}-{hashlib.sha256(repr(layout).encode()).hexdigest()[:20]}"

    @functools.cached_property
    def converted(self) -> Any:
        """The backbone as an ONNX graph. Only a program that asks for it loads ONNX."""
        from keras_dgdn.features.converted import Converted

        return Converted(self._backbone, self._scale, self._folder / f"{self.name}.onnx")

    @functools.cached_property
    def _compute(self) -> Callable[[np.ndarray], np.ndarray]:
        """On a CPU, ONNX Runtime is faster than Keras."""
        large = sum(math.prod(w.shape) for w in self._backbone.network.weights) >= _WORTH_CONVERTING
        if large and _on_a_cpu_with_tensorflow() and self.converted.works:
            return self.converted.features
        return self._backbone.compiled(*self._scale.bounds)

    @functools.cached_property
    def _store(self) -> Store:
        """Networks with equal weights can still differ, so each file holds one probe's features."""
        expected = self._compute(keys.probe(self._scale))[0]
        for turn in itertools.count():
            store = Store(self._folder / f"{self.name}-{turn}.sqlite")
            if (found := store.get([keys.PROBE])[0]) is None:
                store.put([(keys.PROBE, expected.tobytes())])
                break
            if keys.same_network(found, expected):
                break
        return store

    def _add(self, rows: list[tuple[bytes, bytes]]) -> None:
        """Store rows. To stay within the limit, the files and then the rows that are oldest go."""
        limit, own = _limit(), self._store.path
        # SQLite adds up to two pages to a row.
        self._store.keep_newest(
            max(0, int(limit / (4 * self._size + 8192)) - len(rows)), keys.PROBE
        )
        self._store.put(rows)
        with contextlib.suppress(OSError):  # Another program may be deleting the same files.
            files = sorted(self._folder.glob("features-*.sqlite"), key=os.path.getmtime)
            for path in (path for path in files if path != own):
                if sum(each.stat().st_size for each in files if each.exists()) > limit:
                    path.unlink()

    def rows(self, images: Callable[[Any], Any], digests: list[bytes], keep: bool) -> np.ndarray:
        """The features for these digests. `images` gives the pixels at places that lack them."""
        rows, lacking = np.empty((len(digests), self._size), "float32"), []
        # Predicting makes no file, so that it works where nothing can be written.
        opened = keep or any(self._folder.glob(f"{self.name}-*"))
        for i, found in enumerate(self._store.get(digests) if opened else [None] * len(digests)):
            if found:
                rows[i] = np.frombuffer(found, "float32")
            else:
                lacking.append(i)
        for start in range(0, len(lacking), self.batch):
            new = lacking[start : start + self.batch]
            rows[new] = self._compute(images(np.array(new)))
            if keep:
                self._add([(digests[i], rows[i].tobytes()) for i in new])
        return rows

    def digests(self, images: Any) -> list[bytes]:
        """The keys of the images' features."""
        starts = range(0, len(images), self.batch)
        return [each for i in starts for each in keys.digests(images[i : i + self.batch])]

    def on_demand(
        self, images: Any, digests: list[bytes] | None = None, keep: bool = True
    ) -> Images:
        """The images' features, which are read or else computed as they are indexed."""
        digests = digests or self.digests(images)
        return Images(_Kept(self, images, digests, keep), np.arange(len(digests)), (self._size,))

    def keep(self, images: Any, track: Track = untracked) -> Images:
        """As `on_demand`, after computing all that the cache lacks."""
        kept = self.on_demand(images, digests := self.digests(images))
        lacking = np.flatnonzero(np.logical_not(self._store.has(digests)))
        if starts := range(0, len(lacking), self.batch):
            for start in track(starts, "Computing features", len(starts)):
                kept[lacking[start : start + self.batch]]
        return kept

    def read(self, images: np.ndarray) -> np.ndarray:
        """The images' features. None are added, so predicting does not fill the disk."""
        return self.on_demand(images, keep=False)[:]


class _Kept:
    """Some images' features. Any that the cache has lost are computed again."""

    def __init__(self, cache: FeatureCache, images: Any, digests: list[bytes], keep: bool) -> None:
        self._cache, self._images, self._digests, self._keep = cache, images, digests, keep

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        digests = [self._digests[row] for row in rows]
        return self._cache.rows(lambda some: self._images[rows[some]], digests, self._keep)


_kept_open = functools.lru_cache(maxsize=2)(FeatureCache)


def open_cache(backbone: Backbone, scale: Preprocessing) -> FeatureCache:
    """The cache for these, which stays open between calls."""
    return _kept_open(backbone, scale, cache_folder())
