"""Room for the features that the cache cannot hold, so that a run computes none of them twice."""

import contextlib
import contextvars
from collections.abc import Iterable, Iterator
from pathlib import Path

from dgdn_runtime.storage import cache_folder, drafts_in
from keras_dgdn.data import bounds
from keras_dgdn.data.store import Rows, Store
from keras_dgdn.features import keys

_FILES, _MOVED = "features-*-*-*.*", 64


class _Overflow:
    """A file in one folder for each cache that is full."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.of = folder, dict[Path, Store]()
        self.used: list[FeatureStore] = []

    def close(self) -> None:
        for extra in self.of.values():
            extra.close()


_current: contextvars.ContextVar[_Overflow | None] = contextvars.ContextVar("room", default=None)


class FeatureStore:
    """One file of the cache, and any overflow of it. `size` is the bytes of a row."""

    def __init__(self, store: Store, size: int = 1) -> None:
        self.store, self._size = store, size

    def _extra(self, make: bool = False) -> Store | None:
        if not (room := _current.get()):
            return None
        path = room.folder / self.store.path.name
        if path not in room.of and (make or path.exists()):
            room.of[path] = Store(path)
        if make and self not in room.used:
            room.used.append(self)
        return room.of.get(path)

    def get(self, digests: Iterable[bytes]) -> list[bytes | None]:
        """Give each image's features, or None where they are missing."""
        found = self.store.get(digests := list(digests))
        if not all(found) and (extra := self._extra()):
            return [a or b for a, b in zip(found, extra.get(digests), strict=True)]
        return found

    def has(self, digests: list[bytes]) -> list[bool]:
        """Say whether each image has features."""
        found, extra = self.store.has(digests), self._extra()
        return list(map(max, found, extra.has(digests))) if extra else found

    def add(self, rows: Rows) -> None:
        """Store features. While there is an overflow, no row of this file gives way to them."""
        full = self.store.used_bytes() + len(rows) * (self._size + 8192) > bounds.limit()
        if full and (extra := self._extra(make=True)):
            extra.put(rows)
        else:
            self.add_to_the_cache(rows)

    @property
    def most_rows(self) -> int:
        """How many rows the file may have."""
        return bounds.rows_within(bounds.limit(), self._size)

    def add_to_the_cache(self, rows: Rows) -> None:
        """Store features, in place of the oldest files and then of this file's oldest rows."""
        most = self.store.span() + len(rows) if _current.get() else self.most_rows
        bounds.add(self.store, rows, most, keys.PROBE)
        bounds.trim(_FILES, self.store)


@contextlib.contextmanager
def into(folder: Path | None = None) -> Iterator[None]:
    """Let features overflow into a folder in this block, or else into one of the cache's own.

    When the block ends well, the newest of them go into the cache and the rest are deleted. After
    an error they stay in a folder that was named, for the run that resumes.
    """
    if _current.get():
        yield
        return
    with contextlib.ExitStack() as stack:
        if folder is None:
            cache_folder().mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(drafts_in(cache_folder()))
        token = _current.set(room := _Overflow(folder))
        stack.callback(room.close)
        try:
            yield
        finally:
            _current.reset(token)
        for own in room.used:
            extra = room.of[folder / own.store.path.name]
            newest = extra.newest_keys(own.most_rows)
            for some in (newest[i : i + _MOVED] for i in range(0, len(newest), _MOVED)):
                pairs = zip(some, extra.get(some), strict=True)
                own.add_to_the_cache([(key, value) for key, value in pairs if value])
    for path in folder.glob(_FILES):
        path.unlink()
