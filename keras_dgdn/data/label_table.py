"""A table of labels that is changed in place, and keeps all that its owner put in it."""

import csv
import io
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dgdn_runtime import InputError
from dgdn_runtime.storage import replacing
from keras_dgdn.data import grids, joining, label_rows, names, spreadsheet, tables, tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.label_rows import PICKED
from keras_dgdn.data.tables import Columns

_BLANK = "file,label,picked\r\n".encode("utf-8-sig")


class Entry(NamedTuple):
    """An image's label, which is empty if it has none, and how it came to be labeled."""

    label: str = ""
    picked: str = ""


def can_be_changed(path: Path, columns: Columns) -> bool:
    """Whether it is text with separators, a header and a column of labels, and no tool's export."""
    table = tables.find_header(path, columns, "label", Findings())
    plain = table.delimiter.strip(" ") and table.start and table.roles["label"]
    return bool(plain) and "annotation_id" not in map(names.key, table.header)


class LabelTable:
    """The file, as it was last read or written. Each row keeps its own text until it is changed.

    Attributes:
        entries: The entry of each image that has a row, by the image's name, in the rows' order.
    """

    def __init__(self, path: Path, catalogue: Catalogue, columns: Columns) -> None:
        self.path, self._catalogue, self._columns = path.resolve(), catalogue, columns
        self.entries: dict[str, Entry] = {}
        self._content = b""

    def _on_disk(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _write(self, content: bytes, expected: bytes) -> bool:
        """It is False, and nothing is written, if the file has changed meanwhile."""
        try:
            with replacing(self.path) as draft:
                draft.write_bytes(content)
                if self.path.exists():
                    shutil.copymode(self.path, draft)
                with draft.open("rb+") as file:  # This is the slow part, so the check follows it.
                    os.fsync(file.fileno())
                if self._on_disk() != expected:
                    raise InterruptedError
        except InterruptedError:
            return False
        except OSError as error:
            raise InputError(
                f"Cannot write {self.path}: {error.strerror}. If a spreadsheet has it, close it."
            ) from None
        return True

    def refresh(self) -> bool:
        """Read the file again if it has changed, and say whether it had. A lost one is put back."""
        if not (content := self._on_disk()):
            self._write(self._content or _BLANK, content)
            content = self._on_disk()
        if content == self._content:
            return False
        self._parse(content)
        return self.refresh() or True  # It may have changed again while it was being read.

    def _parse(self, content: bytes) -> None:
        path, columns, unheard = self.path, self._columns, Findings()
        if not can_be_changed(path, columns):
            raise InputError(f"{path} is no longer a table with a column of labels. Mend it.")
        table = tables.find_header(path, columns, "label", unheard)
        text, encoding = grids.decoded(path, columns.encoding)
        records = list(grids.records(path, text, table.delimiter))
        rows = (("", row) for row in label_rows.read_rows(path, columns, unheard, unheard))
        places = {role: found[0] for role, found in table.roles.items() if found}
        headers = [names.key(cell) for cell in table.header]
        places[PICKED] = headers.index(PICKED) if PICKED in headers else len(headers)
        entries: dict[str, Entry] = {}
        numbers: dict[str, list[int]] = {}
        for row, found in joining.matches(self._catalogue.db, self._catalogue.root, rows):
            if len(found) == 1:
                name = self._catalogue.one("SELECT name FROM images WHERE id = ?", found[0])
                numbers.setdefault(name, []).append(number := int(row.where.split()[-1]) - 1)
                picked = "".join(records[number][1][places[PICKED] :][:1]).strip()
                earlier, label = entries.get(name, Entry()), row.label or ""
                if earlier.label and label and columns.multi_label:
                    label = tags.spell(tags.split(earlier.label) + tags.split(label))
                entries[name] = Entry(label or earlier.label, picked or earlier.picked)
        self.entries, self._numbers, self._records, self._places = entries, numbers, records, places
        self._content, self._delimiter, self._header = content, table.delimiter, table.start - 1
        self._encoding, self._mark = grids.encoder(content, encoding)

    def _line(self, cells: list[str]) -> tuple[str, list[str]]:
        header = self._records[self._header][0]
        ending = header[len(header.rstrip("\r\n")) :] or "\r\n"
        csv.writer(line := io.StringIO(), delimiter=self._delimiter).writerow(cells)
        return line.getvalue().removesuffix("\r\n") + ending, cells

    def _widened(self) -> list[tuple[str, list[str]]]:
        """The records, each ended by a line break, and with the column `picked` if they lack it."""
        records, width = list(self._records), self._places[PICKED] + 1
        if not records[-1][0].endswith(("\r", "\n")):
            records[-1] = self._line(records[-1][1])
        if len(records[self._header][1]) < width:
            for number, (text, cells) in list(enumerate(records))[self._header :]:
                if any(cells) and (missing := width - len(cells)) > 0:
                    new = [""] * (missing - 1) + [
                        PICKED * (cells == self._records[self._header][1])
                    ]
                    body = text.rstrip("\r\n")
                    records[number] = (
                        self._delimiter.join([body, *new]) + text[len(body) :],
                        cells + new,
                    )
        return records

    def write(self, changes: Mapping[str, Entry]) -> bool:
        """Put these images' entries on disk. It is False if the file must be refreshed first."""
        records, places, added = self._widened(), self._places, {}
        width = len(records[self._header][1])
        for name, entry in changes.items():
            if name not in self._numbers:
                added[name], cells = [len(records)], [""] * width
                cells[places["file"]] = spreadsheet.escape(name)
                records.append(("", cells))
            for turn, number in enumerate(added.get(name) or self._numbers[name]):
                cells = records[number][1] + [""] * (width - len(records[number][1]))
                cells[places["label"]] = "" if turn else spreadsheet.escape(entry.label)
                cells[places[PICKED]] = spreadsheet.escape(entry.picked)
                records[number] = self._line(cells)
        try:
            content = self._mark + "".join(text for text, _ in records).encode(self._encoding)
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is in {self._encoding}, which lacks a letter of that name "
                f"({error}). Save the table as CSV UTF-8, and try again."
            ) from None
        if not self._write(content, self._content):
            return False
        self._content, self._records = content, records
        self._numbers, self.entries = self._numbers | added, self.entries | dict(changes)
        return True
