"""A file that other programs write too, and perhaps slowly."""

import os
import shutil
import time
from pathlib import Path

from dgdn_runtime.storage import replacing


class WatchedFile:
    """Its content counts only once it has stayed the same for `patience` seconds.

    Attributes:
        content: What the file held at the last `look`. It is None if there was no file.
    """

    def __init__(self, path: Path, patience: float) -> None:
        self.path, self._patience = path, patience
        self.content = self._read()
        age = patience if self.content is None else time.time() - path.stat().st_mtime
        self._since = time.monotonic() - max(0, age)

    def _read(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None

    def look(self) -> bool:
        """Read the file, and say whether it has come to rest."""
        if (content := self._read()) != self.content:
            self.content, self._since = content, time.monotonic()
        return self.seconds_at_rest >= self._patience

    @property
    def seconds_at_rest(self) -> float:
        """For how long the file has stayed the same."""
        return time.monotonic() - self._since

    def wait(self) -> None:
        """Return once the file has come to rest."""
        while not self.look():
            time.sleep(self._patience / 20)

    def replace(self, content: bytes) -> bool:
        """Write the file as a whole, unless it has changed since the last `look`."""
        try:
            with replacing(self.path) as draft:
                with draft.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())  # This is the slow part, so the check follows it.
                if self.path.exists():
                    self.path.open("rb+").close()  # A locked or read-only file is left alone.
                    shutil.copymode(self.path, draft)
                if self._read() != self.content:
                    raise InterruptedError
        except InterruptedError:
            return False
        self.content = content
        return True
