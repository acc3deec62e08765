"""Where caches are, and writing a file so that it appears whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

DRAFT_PREFIX = ".dgdn-"


def cache_folder() -> Path:
    """The folder of all caches."""
    import platformdirs

    return Path(os.environ.get("DGDN_CACHE") or platformdirs.user_cache_dir("keras-dgdn"))


@contextlib.contextmanager
def drafts_in(parent: Path) -> Iterator[Path]:
    """Yield a new folder for files that will be moved into `parent`, and remove it afterwards.

    On Windows a `TemporaryDirectory` is private, and its files stay so when they are moved out.
    """
    (folder := parent / f"{DRAFT_PREFIX}{secrets.token_hex(4)}").mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block ends without an error."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with drafts_in(target.parent) as folder:
        draft = folder / target.name
        yield draft
        with draft.open("rb+") as file:  # A full disk may show only now.
            os.fsync(file.fileno())
        draft.replace(target)
