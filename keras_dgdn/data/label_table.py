"""A table of labels that is changed row by row, and keeps all that its owner put in it."""

import contextlib
import copy
import csv
import io
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dgdn_runtime import InputError
from keras_dgdn.data import grids, guessing, joining, label_rows, names, spreadsheet, tables, tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.label_rows import PICKED, SPARE_PICKED, WAYS_PICKED
from keras_dgdn.data.tables import Columns

# For each image, the text of some more of its cells, by their columns' headers.
OtherCells = Mapping[str, Mapping[str, str]]


class Entry(NamedTuple):
    """An image's label, which is empty if it has none, and how it came to be labeled."""

    label: str = ""
    picked: str = ""


class TableForm(NamedTuple):
    """What a file is to someone who wants to write labels into it.

    Attributes:
        writable: Whether it is text with separators and a header. A workbook, a column for each
            class and a tool's export can only be read.
        has_labels: Whether it plainly holds labels. A column such as `site` is not taken for them.
    """

    writable: bool
    has_labels: bool


def _header(path: Path, columns: Columns) -> tuple[TableForm, tables.Table]:
    guessed = Findings()
    try:
        table = tables.find_header(path, columns, "label", guessed)
    except tables.NoHeaderError:
        if columns.label:
            raise
        table = tables.of_files(path, columns, guessed)
    exported = "annotation_id" in map(names.key, table.header)
    writable = bool(table.delimiter.strip() and table.start) and not exported
    if not table.start or (table.roles["label"] and not guessed.counts["columns"]):
        return TableForm(writable, True), table
    rows = [cells for _, cells in label_rows.filled_rows(path, table)]
    if len(guessing.class_columns(rows, table.classes)) > 1:
        return TableForm(False, True), table
    picked = label_rows.picked_column(table.header)
    if picked is not None and any(cells[picked] in WAYS_PICKED for cells in rows):
        raise tables.no_header(path, columns, "label", table.header)  # The column was renamed.
    return TableForm(writable, False), table


def form_of(path: Path, columns: Columns) -> TableForm:
    """Whether this file holds labels, and whether more can be written into it."""
    return _header(path, columns)[0]


def blank(columns: Columns) -> bytes:
    """The content of a new table."""
    header = [columns.file or "file", columns.label or "label", PICKED, columns.group]
    csv.writer(line := io.StringIO()).writerow(filter(None, header))
    try:
        return line.getvalue().encode(columns.encoding or "utf-8-sig")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"Cannot use --encoding {columns.encoding}: {error}.") from None


@contextlib.contextmanager
def snapshot(path: Path, content: bytes) -> Iterator[Path]:
    """A copy of a file's content, which nobody changes while it is read. Errors name the file."""
    with tempfile.TemporaryDirectory() as folder:
        (twin := Path(folder, path.name)).write_bytes(content)
        try:
            yield twin
        except InputError as error:
            raise InputError(str(error).replace(str(twin), str(path))) from None


def rows_by_image(
    path: Path, catalogue: Catalogue, columns: Columns
) -> dict[str, list[tables.Row]]:
    """The rows of any table that name one of the catalogue's images, by that image's name."""
    rows = (("", row) for row in label_rows.read_rows(path, columns, Findings(), Findings()))
    found: dict[str, list[tables.Row]] = {}
    for row, images in joining.matches(catalogue.db, catalogue.root, rows):
        if len(images) == 1:
            name = catalogue.one("SELECT name FROM images WHERE id = ?", images[0])
            found.setdefault(name, []).append(row)
    return found


def entry_of(rows: list[tables.Row], multi_label: bool) -> Entry:
    """What the rows of one image say together."""
    labels = [row.label for row in rows if row.label] or [""]
    if multi_label and len(labels) > 1:
        labels = [tags.spell(name for label in labels for name in tags.split(label))]
    return Entry(labels[-1], next((row.picked for row in rows if row.picked in WAYS_PICKED), ""))


class LabelTable:
    """One state of a table's file. Each row keeps its own text until it is changed.

    Attributes:
        content: The file's bytes.
        entries: The entry of each image that has a row, by the image's name, in the rows' order.
    """

    def __init__(self, path: Path, content: bytes, catalogue: Catalogue, columns: Columns) -> None:
        self.path, self.content, self._columns = path, content, columns
        with snapshot(path, content) as twin:
            form, table = _header(twin, columns)
            if not form.writable:
                raise InputError(f"Expected a header and a column of labels in {twin}. Found none.")
            text, encoding = grids.decoded(twin, columns.encoding)
            self._codec, self._mark = grids.encoder(content, encoding)
            self._delimiter, self._top = table.delimiter, table.start - 1
            self._records = list(grids.records(twin, text, table.delimiter))
            self._file = table.roles["file"][0]
            if form.has_labels:
                self._label = table.roles["label"][0]
            else:
                self._label = self._column("label")
                twin.write_bytes(self._encoded())
            rows = rows_by_image(twin, catalogue, columns)
        self.entries = {name: entry_of(own, columns.multi_label) for name, own in rows.items()}
        self._read = {
            int(row.where.split()[-1]) - 1: row.label or "" for own in rows.values() for row in own
        }
        self._numbers = {
            name: [int(row.where.split()[-1]) - 1 for row in own] for name, own in rows.items()
        }

    @property
    def _headers(self) -> list[str]:
        return self._records[self._top][1]

    def _cell(self, number: int, place: int) -> str:
        return "".join(self._records[number][1][place : place + 1]).strip()

    def _body(self) -> list[int]:
        """The numbers of the rows below the header that are neither blank nor repeats of it."""
        rows = list(enumerate(self._records))[self._top + 1 :]
        return [number for number, (_, cells) in rows if any(cells) and cells != self._headers]

    def _set(self, number: int, changes: Mapping[int, str]) -> None:
        """Change some cells of a row, or add the row at the end."""
        if number == len(self._records):
            self._end_last_row()
            self._records.append(("", []))
        cells = self._records[number][1]
        cells = cells + [""] * (len(self._headers) - len(cells))
        for place, text in changes.items():
            cells[place] = spreadsheet.escape(text)
        csv.writer(line := io.StringIO(), delimiter=self._delimiter).writerow(cells)
        self._records[number] = line.getvalue().removesuffix("\r\n") + self._ending(), cells

    def _ending(self) -> str:
        header = self._records[self._top][0]
        return header[len(header.rstrip("\r\n")) :] or "\r\n"

    def _end_last_row(self) -> None:
        text, cells = self._records[-1]
        if not text.endswith(("\r", "\n")):
            self._records[-1] = text + self._ending(), cells

    def _column(self, header: str) -> int:
        """The place of the column with this header, which is added if the table lacks it."""
        headers = self._headers
        if names.key(header) in (keys := [names.key(cell) for cell in headers]):
            return keys.index(names.key(header))
        for number, (text, cells) in list(enumerate(self._records))[self._top :]:
            if any(cells) and (missing := len(headers) + 1 - len(cells)) > 0:
                new = [""] * (missing - 1) + [header * (cells == headers)]
                body = text.rstrip("\r\n")
                self._records[number] = (
                    self._delimiter.join([body, *new]) + text[len(body) :],
                    cells + new,
                )
        return len(headers)

    def _picked_column(self) -> int:
        """A column `picked` that holds other words is its owner's, so another is added."""
        place = label_rows.picked_column(self._headers)
        if place is None or names.key(self._headers[place]) == SPARE_PICKED:
            return self._column(PICKED) if place is None else place
        cells = {number: names.key(self._cell(number, place)) for number in self._body()}
        if set(cells.values()) <= {"", *WAYS_PICKED}:
            return place
        spare = self._column(SPARE_PICKED)
        for number in (number for number, cell in cells.items() if cell in WAYS_PICKED):
            self._set(number, {spare: cells[number]})
        return spare

    def _respell(self) -> None:
        """Put semicolons between labels that were read as parted by spaces."""
        for number, label in self._read.items():
            cell = self._cell(number, self._label)
            if ";" in label and cell.split() == label.split(";"):
                self._set(number, {self._label: label})
        self._read = {}

    def _keep_names_whole(self, picked: int) -> None:
        """One semicolon tells every reader that the spaces in this table are parts of names."""
        typed = (n for n in self._body() if self._cell(n, picked) not in WAYS_PICKED)
        cells = {number: self._cell(number, self._label) for number in typed}
        if label_rows.parted_by_spaces(list(cells.values())):
            number = next(number for number, cell in cells.items() if " " in cell)
            self._set(number, {self._label: spreadsheet.unescape(cells[number]) + ";"})

    def _encoded(self) -> bytes:
        text = "".join(text for text, _ in self._records)
        if self.content.isascii() and self._codec == "utf-8" and not text.isascii():
            self._mark = "\ufeff".encode()  # Without it, Excel takes the file for Windows-1252.
        try:
            return self._mark + text.encode(self._codec)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self.path.name} is in {self._codec}, which lacks the letter "
                f"{text[error.start]!r}. Save the table as CSV UTF-8."
            ) from None

    def cells_of(self, name: str) -> dict[str, str]:
        """The filled cells of an image's first row by their headers, but for its label."""
        ours = self._label, label_rows.picked_column(self._headers)
        cells = (
            (header, self._cell(number, place))
            for number in self._numbers.get(name, [])[:1]
            for place, header in enumerate(self._headers)
            if header.strip() and place not in ours
        )
        return {header: spreadsheet.unescape(cell) for header, cell in cells if cell}

    def lines(self) -> list[str]:
        """The lines of the file, each with any line break."""
        text = self.content[len(self._mark) :].decode(self._codec)
        return [line for line, _ in grids.records(self.path, text, self._delimiter)]

    def without_torn_row(self, earlier: "LabelTable | None") -> bytes | None:
        """The content before the last row, if that row is new and has no line break to end it."""
        *whole, last = self.lines()
        if last.endswith(("\r", "\n")) or len(whole) <= self._top:
            return None
        ends = "\r\n" + self._delimiter
        if earlier and last.rstrip(ends) in (line.rstrip(ends) for line in earlier.lines()):
            return None
        return self._mark + "".join(whole).encode(self._codec)

    def changed(self, entries: Mapping[str, Entry], others: OtherCells) -> "LabelTable":
        """The table with these images' entries and other cells. It adds what rows it lacks."""
        twin = copy.copy(self)
        twin._change(entries, others)  # noqa: SLF001
        return twin

    def _change(self, entries: Mapping[str, Entry], others: OtherCells) -> None:
        self._records, self._numbers = list(self._records), dict(self._numbers)
        self._end_last_row()
        self._respell()
        picked = self._picked_column()
        for name in dict.fromkeys([*entries, *others]):
            if name not in self._numbers:
                self._numbers[name] = [len(self._records)]
                self._set(len(self._records), {self._file: name})
            first, *rest = self._numbers[name]
            self._set(first, {self._column(h): text for h, text in others.get(name, {}).items()})
            if entry := entries.get(name):
                self._set(first, {self._label: entry.label, picked: entry.picked})
                for number in rest:
                    self._set(number, {self._label: "", picked: entry.picked})
        if self._columns.multi_label:
            self._keep_names_whole(picked)
        self.entries = dict.fromkeys(self._numbers, Entry()) | self.entries | dict(entries)
        self.content = self._encoded()
