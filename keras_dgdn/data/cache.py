"""A folder's decoded images on disk. A file is decoded again only when it has changed."""

import hashlib
import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError, decoding
from dgdn_runtime.predictor import ahead
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.storage import cache_folder

# Part of the cache's name. Raise it when decoding gives other pixels.
_VERSION = 1
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS entries (
    slot INTEGER PRIMARY KEY, layout, path, stamp, facts, pixels, UNIQUE (layout, path)
);
"""
_STORE = """INSERT INTO entries (layout, path, stamp, facts, pixels) VALUES (?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET stamp = excluded.stamp, facts = excluded.facts, pixels = excluded.pixels
RETURNING slot"""


class Entry(NamedTuple):
    """What is known of a file: `facts` if it was readable, else `error`."""

    image: int
    path: bytes
    stamp: str
    slot: int | None = None
    facts: Any = None
    pixels: bytes | None = None
    error: InputError | None = None


def digest(pixels: np.ndarray) -> int:
    """A number that only equal pixels share."""
    return int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:8], signed=True)


def _stamp(path: bytes) -> str:
    """The change time catches a copy that keeps its size and its modification time."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


class Cache:
    """One SQLite file for a folder, so that a run that is killed leaves it whole."""

    def __init__(self, folder: Path) -> None:
        name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:20]
        cache_folder().mkdir(parents=True, exist_ok=True)
        path = cache_folder() / f"images-{_VERSION}-{name}.sqlite"
        self._db = sqlite3.connect(path, timeout=120, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.executescript(_SCHEMA)
        self._lock = threading.Lock()

    def _remembered(
        self,
        images: Iterable[tuple[int, bytes]],
        layout: str,
        compute: Callable[[str], tuple[Any, bytes | None]],
    ) -> Iterator[Entry]:
        def look_up(image: int, path: bytes) -> Entry:
            entry = Entry(image, path, _stamp(path))
            query = "SELECT slot, facts FROM entries WHERE layout = ? AND path = ? AND stamp = ?"
            found = self._db.execute(query, (layout, path, entry.stamp)).fetchall()
            return (
                entry._replace(slot=found[0][0], facts=json.loads(found[0][1])) if found else entry
            )

        def fill(entry: Entry) -> Entry:
            try:
                facts, pixels = compute(os.fsdecode(entry.path))
            except InputError as error:
                return entry._replace(error=error)
            return entry._replace(facts=facts, pixels=pixels)

        def store(entry: Entry) -> Entry:
            values = (layout, entry.path, entry.stamp, json.dumps(entry.facts), entry.pixels)
            return entry._replace(slot=self._db.execute(_STORE, values).fetchall()[0][0])

        entries = (look_up(*image) for image in images)
        for batch in ahead(lambda some: [e if e.slot else fill(e) for e in some], entries, 64):
            with self._db:
                stored = [e if e.slot or e.error else store(e) for e in batch]
            yield from stored

    def headers(self, images: Iterable[tuple[int, bytes]]) -> Iterator[Entry]:
        """For each (id, path), an entry whose facts are the fields of its header."""
        return self._remembered(images, "header", lambda path: (decoding.inspect(path), None))

    def decode(self, images: Iterable[tuple[int, bytes]], reader: Preprocessing) -> Iterator[Entry]:
        """For each (id, path), an entry whose facts are its pixels' digest, least and largest."""

        def compute(path: str) -> tuple[Any, bytes]:
            pixels = reader.read(path)
            return (digest(pixels), float(pixels.min()), float(pixels.max())), pixels.tobytes()

        self._dtype = reader.dtype
        return self._remembered(images, repr(reader), compute)

    def __getitem__(self, slots: np.ndarray) -> np.ndarray:
        """The pixels that `decode` stored in these slots, end to end."""
        query, pixels = "SELECT pixels FROM entries WHERE slot = ?", bytearray()
        with self._lock:
            self._db.execute("BEGIN")  # One file lock for them all.
            with self._db:
                for slot in slots.tolist():
                    pixels += self._db.execute(query, (slot,)).fetchall()[0][0]
        return np.frombuffer(pixels, self._dtype)
