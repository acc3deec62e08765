"""A folder's decoded images on disk. A file is decoded again only when it has changed.

Pixels are stored under their own digest, and a reader holds the digests that it started with. So a
file that changes during a run gets a new row, and the run goes on reading the old one.
"""

import contextlib
import dataclasses
import hashlib
import io
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError, decoding
from dgdn_runtime.origin import Origin
from dgdn_runtime.predictor import ahead
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.storage import cache_folder
from keras_dgdn.data import bounds
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.store import Rows, Store

# Part of the cache's name. Raise it when decoding gives other pixels.
_VERSION = 3
# The facts about files may take this share of the cache, at about so many bytes a row.
_FACTS_SHARE, _FACT_BYTES = 0.1, 100
# The facts about a file, and any row of its pixels.
_Computed = tuple[Any, Rows]


class Facts(NamedTuple):
    """What is known of the catalogue's image with this id: `facts`, or why it is unreadable."""

    image: int
    facts: Any = None
    error: InputError | None = None


def digest(pixels: np.ndarray) -> int:
    """A number that only equal pixels share."""
    return int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:8], signed=True)


def _pixel_key(digest: int) -> bytes:
    return digest.to_bytes(8, signed=True)


def _file_key(path: bytes, purpose: str) -> bytes:
    """The change time catches a copy that keeps its size and its modification time."""
    try:
        status = os.stat(path)
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    except OSError:
        stamp = ""
    return hashlib.sha256(f"{purpose} {stamp} ".encode() + path).digest()[:16]


class Cache:
    """The headers and pixels of a catalogue's files. It is indexed by the images' ids.

    Attributes:
        scale: How the files were decoded. Once its range is fitted, it fills what has no data.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        name = hashlib.sha256(os.fsencode(Path(catalogue.source).resolve())).hexdigest()[:20]
        self._store = Store(cache_folder() / f"images-{_VERSION}-{name}.sqlite")
        self._catalogue, self._name, self._shapes = catalogue, name, dict[Path, Store]()
        for older in self._store.path.parent.glob("images-[12]-*"):  # These held patients' IDs.
            with contextlib.suppress(OSError):
                older.unlink()

    @property
    def _pixels(self) -> Store:
        """Each shape has a file of its own, so that its rows are of one size."""
        shape = "x".join(map(str, self.scale.image_shape))
        path = self._store.path.with_name(
            f"images-{_VERSION}-{self._name}-{shape}-{self.scale.dtype}.sqlite"
        )
        return self._shapes.setdefault(path, Store(path))

    def _keep(self, facts: Rows, pixels: Rows) -> None:
        """What the oldest rows held is worked out again if it is needed."""
        most = bounds.limit()
        bounds.add(self._store, facts, bounds.rows_within(_FACTS_SHARE * most, _FACT_BYTES))
        if pixels:
            bounds.add(
                self._pixels,
                pixels,
                bounds.rows_within((1 - _FACTS_SHARE) * most, len(pixels[0][1])),
            )
            bounds.trim("images-*.sqlite", self._store, self._pixels)

    def _remembered(self, purpose: str, compute: Callable[[str], _Computed]) -> Iterator[Facts]:
        def fill(files: list[tuple[int, bytes]]) -> list[Facts]:
            keys, entries, new, pixels = [_file_key(path, purpose) for _, path in files], [], [], []
            for (image, path), key, known in zip(files, keys, self._store.get(keys), strict=True):
                try:
                    facts, rows = (json.loads(known), []) if known else compute(os.fsdecode(path))
                except InputError as error:
                    entries.append(Facts(image, error=error))
                    continue
                entries.append(Facts(image, facts))
                new += [] if known else [(key, json.dumps(facts).encode())]
                pixels += rows
            self._keep(new, pixels)
            return entries

        files = self._catalogue.db.execute("SELECT id, path FROM images ORDER BY id")
        for batch in ahead(fill, files, 64):
            yield from batch

    def headers(self, reader: int) -> Iterator[Facts]:
        """For each image, an entry whose facts are the fields of its header and of its origin."""

        def compute(path: str) -> _Computed:
            origin = decoding.origin(path) if reader > 1 else Origin()
            return (*decoding.inspect(path, reader), *origin), []

        return self._remembered(f"header and origin {reader}", compute)

    def decode(self, reader: Preprocessing) -> Iterator[Facts]:
        """For each image, an entry whose facts are its pixels' digest, least and largest.

        Last come each channel's least and largest as JSON, where it may get a range of its own.
        """
        own_ranges = reader.with_ranges([0], [1]).ranges

        def compute(path: str) -> _Computed:
            pixels, ranges = reader.read_with_gaps(path), None
            if own_ranges:
                ends = (end.reduce(pixels, axis=(0, 1)).tolist() for end in (np.fmin, np.fmax))
                ranges = json.dumps(list(ends))
            facts = digest(pixels), float(np.nanmin(pixels)), float(np.nanmax(pixels)), ranges
            return facts, [(_pixel_key(facts[0]), pixels.tobytes())]

        self.scale = reader
        return self._remembered(json.dumps(dataclasses.astuple(reader)), compute)

    def about_images(
        self, purpose: str, ids: np.ndarray, compute: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """The array that `compute` gives, which the pixels of these images must decide."""
        query = "SELECT digest FROM images WHERE id = ?"
        named = np.fromiter((self._catalogue.one(query, int(i)) for i in ids.flat), "int64")
        key = hashlib.sha256(purpose.encode() + named.tobytes()).digest()
        if (stored := self._store.get([key])[0]) is None:
            np.save(file := io.BytesIO(), compute())
            self._store.put([(key, stored := file.getvalue())])
        return np.load(io.BytesIO(stored))

    def _mend(self, image: int, expected: int) -> bytes:
        """Decode a file again, whose row was damaged or has given way to others."""
        path = os.fsdecode(self._catalogue.one("SELECT path FROM images WHERE id = ?", image))
        pixels = self.scale.read_with_gaps(path)
        if digest(pixels) != expected:
            raise InputError(
                f"The cache in {cache_folder()} has lost the pixels of {path}, and that file has "
                "changed since it was first read. Put the file back, or start again."
            )
        self._keep([], [(_pixel_key(expected), pixels.tobytes())])
        return pixels.tobytes()

    def __getitem__(self, ids: np.ndarray) -> np.ndarray:
        """The pixels that `decode` found for these images."""
        query = "SELECT digest FROM images WHERE id = ?"
        digests = [self._catalogue.one(query, image) for image in ids.tolist()]
        found = zip(ids.tolist(), digests, self._pixels.get(map(_pixel_key, digests)), strict=True)
        rows = (row or self._mend(image, expected) for image, expected, row in found)
        pixels = np.frombuffer(bytearray().join(rows), self.scale.dtype)
        return self.scale.masked(self.scale.filled(pixels.reshape(-1, *self.scale.image_shape)))
