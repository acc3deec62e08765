"""Keeping each kind of cache within its share of the disk."""

import contextlib
import math
import os

from dgdn_runtime import InputError
from keras_dgdn.data.store import Rows, Store

_USUAL_GIGABYTES = "10"


def limit() -> float:
    """Give the most bytes that the cached features may take together, and likewise the images."""
    given = os.environ.get("DGDN_CACHE_GB") or _USUAL_GIGABYTES
    with contextlib.suppress(ValueError):
        if 0 < float(given) < math.inf:
            return 1e9 * float(given)
    raise InputError(f"Expected DGDN_CACHE_GB to be a number above 0. Found: {given!r}.")


def rows_within(most: float, row_bytes: int) -> int:
    """Say how many rows of this size fit in so many bytes. SQLite adds up to two pages to one."""
    return int(most / (row_bytes + min(8192, row_bytes + 128)))


def add(store: Store, rows: Rows, most_rows: int, lasting: bytes = b"") -> None:
    """Store rows in place of the oldest, so that at most so many stay beside the `lasting` one."""
    if rows := rows[len(rows) - min(len(rows), most_rows) :]:
        store.keep_newest(most_rows - len(rows), lasting)
        store.put(rows)


def trim(pattern: str, *spared: Store) -> None:
    """Delete the oldest cache files that fit a pattern, until they are within the `limit`."""
    own, most = [store.path for store in spared], limit()
    with contextlib.suppress(OSError):  # Another program may be deleting the same files.
        files = sorted(own[0].parent.glob(pattern), key=os.path.getmtime)
        total = sum(map(os.path.getsize, files))
        for path in (path for path in files if path not in own):
            if total > most:
                total -= path.stat().st_size
                path.unlink()
