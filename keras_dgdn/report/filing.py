"""What a report needs in order to be filed: it says what it is about, and not where that lay."""

import datetime
import hashlib
import os
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

# The folders at the start of an absolute path, on any system, as far as they have no spaces.
_FOLDERS = re.compile(r"""(?<![^\s'"(\[=])(?:[A-Za-z]:|\\)?[\\/](?:[^\s\\/'"]+[\\/]+)+""")


class Filed(NamedTuple):
    """The run's name, the day, the package's version, and the model's file with its hash."""

    run: str
    day: str
    version: str
    model: str
    digest: str

    @classmethod
    def of(cls, model: Path) -> "Filed":
        """Describe the run that holds this file."""
        with model.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        day, version = datetime.date.today().isoformat(), metadata.version("keras-dgdn")
        return cls(model.resolve().parent.name, day, version, model.name, digest)


def without_folders(text: str, known: Iterable[str | os.PathLike[str]]) -> str:
    """Make the paths in a message relative. Folders above the `known` files may hold spaces."""
    folders = {each for path in known for each in Path(path).absolute().parents if each.name}
    for folder in sorted(map(str, folders), key=len, reverse=True):
        text = re.sub(rf"""(?<![^\s'"(\[=]){re.escape(folder + os.sep)}""", "", text)
    return _FOLDERS.sub("", text)
