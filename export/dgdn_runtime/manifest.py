"""A preset's `preset.json`: its card, and the size and SHA-256 of each of its files."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dgdn_runtime.errors import InputError

FORMAT_VERSION = 1
MANIFEST, KERAS, ONNX = "preset.json", "model.keras", "model.onnx"
MAX_JSON_BYTES, MAX_FILE_BYTES = 2**20, 2**31
# A name that stays inside its folder, on every system and in an address.
PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class Checksum(NamedTuple):
    """What tells one file's content from any other's."""

    bytes: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Checksum":
        """That of the file at `path`."""
        with path.open("rb") as file:
            return cls(path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest())

    def matches(self, path: Path) -> bool:
        """Whether the file is there, and is this one."""
        return path.is_file() and path.stat().st_size == self.bytes and self.of(path) == self


@dataclasses.dataclass(frozen=True)
class Manifest:
    """`model` is the model's class, `backbone` its backbone's name, and `card` text by topic."""

    model: str
    backbone: str | None
    card: Mapping[str, str]
    files: Mapping[str, Checksum]

    def to_json(self) -> str:
        """The file's text."""
        files = {name: checksum._asdict() for name, checksum in self.files.items()}
        fields = {"format_version": FORMAT_VERSION} | vars(self) | {"files": files}
        return json.dumps(fields, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: bytes, where: str) -> "Manifest":
        """Read the file that came from `where`, and trust nothing in it."""
        expected = f"Expected a preset's manifest in {where}."
        if len(text) > MAX_JSON_BYTES:
            raise InputError(f"{expected} Found more than {MAX_JSON_BYTES:,} bytes.")
        try:
            fields = json.loads(text)
            if (version := fields["format_version"]) <= FORMAT_VERSION:
                files = {name: Checksum(**each) for name, each in fields["files"].items()}
                found = cls(fields["model"], fields["backbone"], fields["card"], files)
                texts = [found.model, found.backbone or "", *found.card.values()]
        except json.JSONDecodeError as error:
            raise InputError(f"{expected} Found text that is not JSON: {error}.") from None
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise InputError(f"{expected} Found a file without its fields.") from None
        if not version <= FORMAT_VERSION:
            raise InputError(
                f"Expected preset format version {FORMAT_VERSION} or older in {where}. Found "
                f"version {version}: upgrade keras-dgdn or dgdn-runtime."
            )
        if KERAS not in files or not all(isinstance(each, str) for each in texts):
            raise InputError(f"{expected} Found a file without its fields.")
        for name, (size, digest) in files.items():
            if not PLAIN_NAME.fullmatch(name):
                raise InputError(f"{expected} Found {name!r}, which is no plain file name.")
            if not (isinstance(digest, str) and re.fullmatch("[0-9a-f]{64}", digest)):
                raise InputError(f"{expected} Found no SHA-256 for {name}.")
            if not (isinstance(size, int) and 0 <= size <= MAX_FILE_BYTES):
                raise InputError(
                    f"{expected} Found {size!r} bytes for {name}; the limit is {MAX_FILE_BYTES:,}."
                )
        return found
