"""The journal: a file beside the table to which each step is added, and where none is changed."""

import datetime
import os
from pathlib import Path
from typing import Literal

import pydantic

from dgdn_runtime import InputError
from keras_dgdn.data.label_table import Entry

_FORMAT_VERSION = 1


class JournalLine(pydantic.BaseModel):
    """One step. Each dict holds only what the step changed, and None takes an item away.

    Attributes:
        by: Who made the step: the `person` on the page, the `page` as it wrote the table, another
            program that saved the `table`, or the `origin`, such as a workbook or class folders.
        did: The step in words.
        tab: The browser's tab in which the person made it.
        view: The view in which the person made it.
        undoes: The number of the step that this one takes back.
        labels: Images' labels.
        marks: Whether images were "skipped", or their labels "checked" and found right.
        keys: The key of each class, which is empty if none was left for it.
        conflicts: For images that were given several labels, those that do not hold at present.
        rows: How the table's file differs from what it held before.
        origin: How the origin differs from what it held before.
        digest: A hash of the table's file.
        folder: The name of the folder of images.
    """

    format_version: int = 1  # A line of the first version does not state it.
    number: int = 0
    time: str = ""
    by: Literal["person", "page", "table", "origin"]
    did: str = ""
    tab: str = ""
    view: str = ""
    undoes: int = 0
    labels: dict[str, Entry] = {}
    marks: dict[str, str | None] = {}
    keys: dict[str, str | None] = {}
    conflicts: dict[str, list[Entry] | None] = {}
    rows: dict[str, Entry | None] = {}
    origin: dict[str, Entry | None] = {}
    digest: str = ""
    folder: str = ""


class Journal:
    """A line of JSON for each step. The caller keeps other writers out while it uses this."""

    def __init__(self, table: Path) -> None:
        self.path = table.with_name(f"{table.name}.journal")
        self._read, self._number = bytearray(), 0

    def unread(self) -> list[JournalLine]:
        """The steps that were added since the last call, by this program or by another."""
        size = self.path.stat().st_size if self.path.exists() else 0
        if size < len(self._read):  # Someone has deleted the journal while it was in use.
            self._add(self._read, "wb")
        if size <= len(self._read):
            return []
        with self.path.open("rb") as file:
            file.seek(len(self._read))
            added = file.read()
        lines = []
        for text in added.splitlines():
            try:
                line = JournalLine.model_validate_json(text)
            except pydantic.ValidationError:
                continue  # A crash cut this line short, so its step was never confirmed.
            if line.format_version > _FORMAT_VERSION:
                raise InputError(f"A later version of keras-dgdn wrote {self.path}. Upgrade it.")
            lines.append(line)
        self._read += added
        self._number = max([self._number, *(line.number for line in lines)])
        return lines

    def append(self, line: JournalLine) -> None:
        """Put a step on the disk. `unread` then gives it back."""
        now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        line = line.model_copy(update={"number": self._number + 1, "time": now})
        start = b"\n" * (self._read[-1:] not in (b"", b"\n"))
        self._add(start + line.model_dump_json(exclude_defaults=True).encode() + b"\n", "ab")

    def _add(self, content: bytes | bytearray, mode: str) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open(mode) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(
                f"Nothing was saved, since {self.path} cannot be written: {error.strerror}."
            ) from None
