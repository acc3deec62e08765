"""Where caches are, and writing a file so that it appears whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

DRAFT_PREFIX = ".dgdn-"


def cache_folder() -> Path:
    """The folder of all caches."""
    import platformdirs

    return Path(os.environ.get("DGDN_CACHE") or platformdirs.user_cache_dir("keras-dgdn"))


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block ends without an error."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        with draft.open("rb+") as file:  # A full disk may show only now.
            os.fsync(file.fileno())
        draft.replace(target)
