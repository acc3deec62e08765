"""Bytes under keys, in one SQLite file of the cache folder that several programs can share."""

import contextlib
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS rows (key UNIQUE, checksum, value);
"""
# A damaged table definition gives the plain error, such as "no such column".
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
Rows = list[tuple[bytes, bytes]]  # Values after their keys


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


class Store:
    """A key must decide its value, so that no program can change what another one reads.

    A damaged row reads as missing, and a damaged file is replaced by an empty one. The caller then
    computes the value again. A killed program leaves the file whole.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._db: Any = None

    def _connect(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(self.path, timeout=120, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.text_factory = bytes
        self._db.executescript(_SCHEMA)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise OSError(
                getattr(error, "errno", None),
                f"Cannot use the cache in {self.path.parent}: "
                f"{getattr(error, 'strerror', None) or error}. Free some space there, or set the "
                "environment variable DGDN_CACHE to a folder that can be written.",
            ) from None

    def _run(self, statement: str, rows: list[tuple[Any, ...]]) -> list[Any]:
        """The first result for each row of values, all under one lock of the file."""

        def attempt() -> list[Any]:
            if self._db is None:
                self._connect()
            self._db.execute("BEGIN")
            with self._db:
                return [self._db.execute(statement, row).fetchone() for row in rows]

        with self._lock, self._explaining():
            try:
                return attempt()
            except sqlite3.DatabaseError as error:
                code = error.sqlite_errorcode
                if code & 0xFF not in _DAMAGED and code != sqlite3.SQLITE_READONLY_DBMOVED:
                    raise
                self._db.close()
                if code & 0xFF in _DAMAGED:  # Otherwise another program has deleted the file.
                    self.path.unlink(missing_ok=True)
                self._db = None
                return attempt()

    def get(self, keys: Iterable[bytes]) -> list[bytes | None]:
        """Each key's value, or None where it is missing or damaged."""
        asked = [(key,) for key in keys]
        rows = self._run("SELECT checksum, CAST(value AS BLOB) FROM rows WHERE key = ?", asked)
        return [
            row[1] if row and row[1] and row[0] == _checksum(key, row[1]) else None
            for (key,), row in zip(asked, rows, strict=True)
        ]

    def has(self, keys: Iterable[bytes]) -> list[bool]:
        """Whether each key has a row. The row is not read, so it may yet prove damaged."""
        rows = self._run("SELECT 1 FROM rows WHERE key = ?", [(key,) for key in keys])
        return [row is not None for row in rows]

    def span(self) -> int:
        """How many rows have ever been stored, which is at least as many as there are."""
        return self._run("SELECT coalesce(max(rowid), 0) FROM rows", [()])[0][0]

    def used_bytes(self) -> int:
        """The file's size, without the room that deleted rows have left."""
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return self._run(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}", [()])[
            0
        ][0]

    def newest_keys(self, count: int) -> list[bytes]:
        """The keys of up to `count` rows that were stored last, in their order."""
        numbers = range(max(1, (last := self.span()) - count + 1), last + 1)
        found = self._run("SELECT key FROM rows WHERE rowid = ?", [(each,) for each in numbers])
        return [row[0] for row in found if row]

    def close(self) -> None:
        """Let go of the file, which Windows would not delete otherwise. It opens again if used."""
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def keep_newest(self, count: int, lasting: bytes) -> None:
        """Drop all but the `count` rows that were stored last, and the one under `lasting`."""
        older = "rowid <= (SELECT max(rowid) FROM rows) - ? AND key != ?"
        self._run(f"DELETE FROM rows WHERE {older}", [(count, lasting)])

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        """Store values under their keys."""
        if rows := [(key, _checksum(key, value), value) for key, value in items]:
            self._run("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", rows)
