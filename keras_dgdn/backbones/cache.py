"""A backbone's features on disk, under their pixels' digest, so that each is computed once."""

import functools
import hashlib
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.storage import cache_folder
from keras_dgdn.backbones.backbone import Backbone
from keras_dgdn.data.images import Images
from keras_dgdn.data.pixels import Track

# Part of the cache's name. Raise it when the same pixels get other features.
_VERSION = 1
_BATCH = 16
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS features (slot INTEGER PRIMARY KEY, digest UNIQUE, row);
"""


class FeatureCache:
    """One SQLite file for a backbone and a pixel scale. A run that is killed leaves it whole."""

    def __init__(self, backbone: Backbone, scale: Preprocessing, folder: Path) -> None:
        self._size, self._compute = backbone.size, backbone.compiled(scale.low, scale.high)
        probe = np.random.default_rng(0).uniform(scale.low, scale.high, (1, *scale.image_shape))
        self._probe = probe.astype("float32")
        layout = (backbone.checksum, backbone.input_shape, backbone.size, scale)
        name = hashlib.sha256(repr(layout).encode()).hexdigest()[:20]
        self._path = folder / f"features-{_VERSION}-{name}.sqlite"
        self._lock = threading.Lock()
        self._db: Any = None

    def _open(self) -> None:
        """Networks with equal weights can still differ, so each file holds one probe's features."""
        expected, stem = self._compute(self._probe)[0], self._path.stem
        self._path.parent.mkdir(parents=True, exist_ok=True)
        for turn in range(1000):
            path = self._path.with_stem(f"{stem}-{turn}")
            self._db = sqlite3.connect(path, timeout=120, check_same_thread=False)
            weakref.finalize(self, self._db.close)
            self._db.executescript(_SCHEMA)
            found = self[self._store([b"probe"], expected[None])]
            if np.abs(found - expected).max() <= 1e-2 * np.abs(expected).max():
                return

    def _slots(self, digests: Iterable[bytes]) -> np.ndarray:
        """Each digest's slot, or 0."""
        query = "SELECT coalesce((SELECT slot FROM features WHERE digest = ?), 0)"
        with self._lock:
            return np.array([self._db.execute(query, (each,)).fetchone()[0] for each in digests])

    def _store(self, digests: list[bytes], rows: np.ndarray) -> np.ndarray:
        insert = "INSERT OR IGNORE INTO features (digest, row) VALUES (?, ?)"
        with self._lock, self._db:
            self._db.executemany(insert, zip(digests, map(np.ndarray.tobytes, rows), strict=True))
        return self._slots(digests)

    def _batches(self, images: Any) -> Iterator[tuple[np.ndarray, list[bytes], np.ndarray]]:
        if self._db is None:
            self._open()
        for start in range(0, len(images), _BATCH):
            pixels = np.asarray(images[start : start + _BATCH], "float32")
            digests = [hashlib.sha256(image.tobytes()).digest() for image in pixels]
            yield pixels, digests, self._slots(digests)

    def keep(self, images: Any, track: Track | None = None) -> Images:
        """The images' features, which stay on disk until they are indexed."""
        batches: Iterable[Any] = self._batches(images)
        if track:
            batches = track(batches, "Computing features", -(-len(images) // _BATCH))
        found = []
        for pixels, digests, slots in batches:
            if len(new := np.flatnonzero(slots == 0)):
                rows = self._compute(pixels[new])
                slots[new] = self._store([digests[i] for i in new], rows)
            found.append(slots)
        return Images(self, np.concatenate(found), (self._size,))

    def read(self, images: np.ndarray) -> np.ndarray:
        """The images' features. None are added, so predicting does not fill the disk."""
        if not any(self._path.parent.glob(f"{self._path.stem}-*")):
            starts = range(0, len(images), _BATCH)
            return np.concatenate([self._compute(images[i : i + _BATCH]) for i in starts])
        found = []
        for pixels, _, slots in self._batches(images):
            rows = np.empty((len(slots), self._size), "float32")
            rows[slots > 0] = self[slots[slots > 0]].reshape(-1, self._size)
            if (slots == 0).any():
                rows[slots == 0] = self._compute(pixels[slots == 0])
            found.append(rows)
        return np.concatenate(found)

    def __getitem__(self, slots: np.ndarray) -> np.ndarray:
        """The features in these slots, end to end."""
        query = "SELECT row FROM features WHERE slot = ?"
        with self._lock:
            self._db.execute("BEGIN")  # One file lock for them all.
            with self._db:
                rows = [self._db.execute(query, (s,)).fetchall()[0][0] for s in slots.tolist()]
        return np.frombuffer(bytearray().join(rows), "float32")


_kept_open = functools.lru_cache(maxsize=2)(FeatureCache)


def open_cache(backbone: Backbone, scale: Preprocessing) -> FeatureCache:
    """The cache for these, which stays open between calls."""
    return _kept_open(backbone, scale, cache_folder())
