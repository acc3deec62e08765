"""A backbone's features on disk, under their pixels' digest, so that each is computed once."""

import contextlib
import functools
import hashlib
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.storage import cache_folder
from keras_dgdn.data.images import Images, Track, untracked
from keras_dgdn.data.store import Store
from keras_dgdn.features import cluster, keys
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.features.overflow import FeatureStore

if TYPE_CHECKING:
    from keras_dgdn.features.engines import Compute, Engine

# Part of the cache's name. Raise it when the same pixels get other features.
_VERSION = 2
# The backbone takes this many images at once, or fewer where they would have more pixels than this.
_BATCH, _BATCH_PIXELS = 16, 16 * 224**2


class FeatureCache:
    """The features that one backbone gives for images on one pixel scale.

    Attributes:
        name: How the names of its files start.
    """

    def __init__(self, backbone: Backbone, scale: Preprocessing, folder: Path) -> None:
        self.backbone, self._size = backbone, backbone.size
        self.scale, self._folder = scale, folder
        self.batch = min(_BATCH, max(1, _BATCH_PIXELS // math.prod(scale.image_shape[:2])))
        layout = (backbone.checksum, backbone.input_shape, backbone.size, scale, *scale.ranges)
        layout += backbone.variant
        self.name = f"features-{_VERSION}-{hashlib.sha256(repr(layout).encode()).hexdigest()[:20]}"

    @functools.cached_property
    def engine(self) -> "Engine":
        """What runs the backbone, and gives its graph. Only a program that asks loads ONNX."""
        if self.backbone.network.structure:
            from keras_dgdn.features.engines import Written

            return Written(self.backbone, self.scale)
        from keras_dgdn.features.converted import Converted

        return Converted(self.backbone, self.scale, self._folder / f"{self.name}.onnx")

    @functools.cached_property
    def _store(self) -> Store:
        """Networks with equal weights can still differ, so each file holds one probe's features.

        A network whose structure is known signs its file, and need not be run to find it again.
        """
        structure = self.backbone.network.structure
        signature = f"{structure} {np.array(self.backbone.normalization or (), 'float32')}".encode()
        probe = functools.cache(lambda: self.engine.compute(keys.probe(self.scale))[0])
        for turn in itertools.count():
            store = Store(self._folder / f"{self.name}-{turn}.sqlite")
            if structure and store.get([signature])[0]:
                return store
            if (found := store.get([keys.PROBE])[0]) is None:
                store.put([(keys.PROBE, probe().tobytes())])
                break
            if keys.close(np.frombuffer(found, "float32"), probe()):
                break
        store.put([(signature, b"signed")] if structure else [])
        return store

    @property
    def path(self) -> Path:
        """The file that holds the features."""
        return self._store.path

    @property
    def exists(self) -> bool:
        """Whether features have been kept already. Reading them makes no file if none were."""
        return any(self._folder.glob(f"{self.name}-*.sqlite"))

    @functools.cached_property
    def _kept(self) -> FeatureStore:
        return FeatureStore(self._store, 4 * self._size)

    def _computing(self) -> tuple["Compute", int]:
        """The function that computes features here or on any cluster, and the size of its batch."""
        if not (workers := cluster.current()):
            return self.engine.compute, self.batch
        run = workers.running(self, lambda: self.engine.graph().SerializeToString())
        each = 4 * max(self._size, math.prod(self.scale.image_shape))
        return lambda images: run(images)[keys.FEATURES], workers.batch(each)

    def rows(self, images: Callable[[Any], Any], digests: list[bytes], keep: bool) -> np.ndarray:
        """Give the features for these digests. `images` gives the pixels of any that are new."""
        rows, lacking = np.empty((len(digests), self._size), "float32"), []
        # Predicting makes no file, so that it works where nothing can be written.
        opened = keep or self.exists
        for i, found in enumerate(self._kept.get(digests) if opened else [None] * len(digests)):
            if found:
                rows[i] = np.frombuffer(found, "float32")
            else:
                lacking.append(i)
        while lacking:
            compute, size = self._computing()
            new, lacking = lacking[:size], lacking[size:]
            rows[new] = compute(images(np.array(new)))
            if keep:
                self._kept.add([(digests[i], rows[i].tobytes()) for i in new])
        return rows

    def digests(self, images: Any) -> list[bytes]:
        """Give the key of each image's features."""
        starts = range(0, len(images), self.batch)
        return [each for i in starts for each in keys.digests(images[i : i + self.batch])]

    def on_demand(
        self, images: Any, digests: list[bytes] | None = None, keep: bool = True
    ) -> Images:
        """Give the images' features, which are read or else computed as they are indexed."""
        digests = digests or self.digests(images)
        return Images(_Kept(self, images, digests, keep), np.arange(len(digests)), (self._size,))

    def keep(
        self, images: Any, track: Track = untracked, digests: list[bytes] | None = None
    ) -> Images:
        """Compute all the images' features that the cache lacks, and give them as `on_demand`."""
        kept = self.on_demand(images, digests := digests or self.digests(images))
        if len(lacking := np.flatnonzero(np.logical_not(self._kept.has(digests)))):
            starts = range(0, len(lacking), size := self._computing()[1])
            for start in track(starts, "Computing features", len(starts)):
                kept[lacking[start : start + size]]
        return kept

    def read(self, images: np.ndarray) -> np.ndarray:
        """Give the images' features. None are added, so predicting does not fill the disk."""
        return self.on_demand(images, keep=False)[:]

    def exact(self, images: np.ndarray) -> np.ndarray:
        """Give a few images' features as a CPU computes them, to check an export against."""
        key = b"exact " + b"".join(keys.digests(images))
        kept = self.exists and self.backbone.network.structure
        if kept and (found := self._store.get([key])[0]):
            return np.frombuffer(found, "float32").reshape(len(images), -1)
        rows = self.engine.exact(np.asarray(images, "float32"))
        if kept:
            with contextlib.suppress(OSError):
                self._store.put([(key, rows.tobytes())])
        return rows


class _Kept:
    """Some images' features. Any that the cache has lost are computed again."""

    def __init__(self, cache: FeatureCache, images: Any, digests: list[bytes], keep: bool) -> None:
        self._cache, self._images, self._digests, self._keep = cache, images, digests, keep

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        digests = [self._digests[row] for row in rows]
        return self._cache.rows(lambda some: self._images[rows[some]], digests, self._keep)


_kept_open = functools.lru_cache(maxsize=2)(FeatureCache)


def open_cache(backbone: Backbone, scale: Preprocessing) -> FeatureCache:
    """Give the cache of a backbone for images on this scale. It stays open between calls."""
    return _kept_open(backbone, scale, cache_folder())
