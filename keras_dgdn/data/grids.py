"""A table file as rows of text, whatever program saved it."""

import codecs
import collections
import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data import guessing
from keras_dgdn.data.findings import Findings

MAX_BYTES = 500_000_000
WORKBOOKS = (".xlsx", ".xlsm")
_WESTERN = "windows-1252"
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
Grid = Iterator[tuple[int, list[str]]]  # Rows with their numbers.


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"Expected a table of at most {MAX_BYTES:,} bytes. {path} has {size:,}.")


def decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    """A text file's content, and its encoding: the one given, or Unicode, or else Windows-1252."""
    from bs4 import UnicodeDammit

    if encoding:
        try:
            return path.read_bytes().decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(f"Cannot read {path} with --encoding {encoding}: {error}.") from None
    data = path.read_bytes()  # A mark with nothing after it is too short for that call to know.
    found = UnicodeDammit(
        b"" if data == codecs.BOM_UTF16_LE else data, user_encodings=["utf-8", _WESTERN]
    )
    text, encoding = found.unicode_markup or "", found.original_encoding or "utf-8"
    tried = encoding == _WESTERN or encoding.startswith("utf")
    if text and (not tried or found.contains_replacement_characters or "\0" in text):
        raise InputError(
            f"Expected .xlsx, or text in Unicode or Windows-1252, in {path}. Found other bytes. "
            "Save it as CSV UTF-8, or name its code page with --encoding."
        )
    return text, encoding


def encoder(content: bytes, encoding: str) -> tuple[str, bytes]:
    """For a file that `decoded` read with this encoding: the codec and the mark that write it."""
    for codec in ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be"):
        if content.startswith(mark := "\ufeff".encode(codec)):
            return codec, mark
    return encoding, b""


def text_of(path: Path, encoding: str | None = None, notes: Findings | None = None) -> str:
    """A text file's content. `notes` is told if its code page had to be assumed."""
    text, used = decoded(path, encoding)
    if notes and used == _WESTERN and not encoding:
        notes.add(
            "files that are not Unicode",
            f"{path} is not Unicode, and was read as Windows-1252. If its letters look wrong, name "
            "its code page with --encoding, such as cp1251 or shift_jis.",
        )
    return text


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"[^\r\n]*(\r*\n|\r)|[^\r\n]+", text))


def records(
    path: Path, text: str, delimiter: str, trim: bool = True
) -> Iterator[tuple[str, list[str]]]:
    """Each row's own text, and its cells."""
    read: list[str] = []

    def noted() -> Iterator[str]:
        for line in _lines(text):
            read.append(line)
            yield line

    reader = csv.reader(noted(), delimiter=delimiter, skipinitialspace=trim)
    try:
        for cells in reader:
            yield "".join(read), cells
            read.clear()
    except csv.Error as error:
        raise InputError(f"Cannot read {path}, line {reader.line_num}: {error}.") from None


def _delimited(path: Path, text: str, delimiter: str, trim: bool) -> Grid:
    return enumerate((cells for _, cells in records(path, text, delimiter, trim)), start=1)


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it: 7 formatted as 000 is 007."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        width = len(cell.number_format) if set(cell.number_format) == {"0"} else 1
        return f"{int(value):0{width}}"
    return "" if value is None else str(value)


def _merged(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """For each row, the column and the last row of each merged cell that starts in it."""
    from openpyxl.utils import range_boundaries

    found = collections.defaultdict(list)
    # openpyxl lists them only for a sheet that it holds in memory, at fifty times the file's size.
    with sheet._get_source() as file:  # noqa: SLF001
        for area in _MERGED.findall(file.read()):
            column, first, _, last = range_boundaries(area.decode())
            found[first].append((column - 1, last))
    return found


def _sheets(path: Path) -> Iterator[Grid]:
    import openpyxl

    def rows(sheet: Any) -> Grid:
        sheet.reset_dimensions()  # Some programs store a wrong size.
        try:
            starts, running = _merged(sheet), dict[int, tuple[int, str]]()
            for number, row in enumerate(sheet.iter_rows(), start=1):
                cells = [_shown(cell) for cell in row]
                running = {at: own for at, own in running.items() if own[0] >= number}
                running |= {at: (end, "".join(cells[at : at + 1])) for at, end in starts[number]}
                for at, (_, text) in running.items():
                    cells += [""] * (at + 1 - len(cells))
                    cells[at] = text
                yield number, cells
        except Exception as error:  # A damaged workbook fails in many ways.
            raise InputError(f"Cannot read the sheet {sheet.title!r} of {path}: {error}.") from None

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except InputError:
        raise
    except Exception:
        raise InputError(f"Expected an Excel workbook in {path}. Found another file.") from None
    return map(rows, book.worksheets)


def _answers(task: dict[str, Any], kind: str) -> list[Any]:
    """What people chose or wrote for a Label Studio task. Its `predictions` are a model's."""
    done = (each for each in task.get("annotations") or () if not each.get("was_cancelled"))
    values = (result.get("value", {}) for each in done for result in each.get("result", ()))
    return [answer for value in values for answer in value.get(kind, ())]


def _flattened(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The record; or for a Label Studio task, a record for each label that it was given."""
    if not isinstance(record.get("data"), dict):
        return [record]
    data = {k: v for k, v in record["data"].items() if k not in ("label", "class", "category")}
    if texts := _answers(record, "text"):
        data["caption"] = texts
    return [data | {"label": choice} for choice in _answers(record, "choices") or [None]]


def _records(path: Path, text: str) -> Grid:
    """JSON objects as a table whose header is their keys."""

    def as_text(value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        return json.dumps(value, ensure_ascii=False)

    number, records = 0, []
    try:
        whole = text.lstrip().startswith("[")
        items: list[Any] = json.loads(text) if whole else text.split("\n")
        for number, item in enumerate(items, start=1):
            if whole or item.strip():
                records += [(number, r) for r in _flattened(item if whole else json.loads(item))]
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        where = f"{path}, row {number}" if number else path
        raise InputError(
            f"Expected a list of JSON objects, or one on each line, in {where}. Found: {error}."
        ) from None
    header = list(dict.fromkeys(name for _, record in records for name in record))
    yield 0, header
    for number, record in records:
        yield number, [as_text(record.get(name)) for name in header]


def check_file(path: Path) -> None:
    """Refuse what is no file, or too large a one."""
    if not path.is_file():
        found = "a folder" if path.exists() else "nothing there"
        raise InputError(f"Expected a table of labels or captions at {path}. Found {found}.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"Cannot read {path} in that form. Save it as .xlsx or as CSV UTF-8.")
    _check_size(path, path.stat().st_size)


def readings(
    path: Path, trim: bool, encoding: str | None, notes: Findings
) -> list[tuple[Grid, str]]:
    """Each way to see the file as rows, with its delimiter: one for each sheet, or each likely one.

    Without `trim`, the spaces after a delimiter stay, and a quote after them is ordinary text.
    """
    check_file(path)
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        refuse_idle(encoding, "--encoding", f"for the workbook {path}")
        return [(sheet, "") for sheet in _sheets(path)]
    text = text_of(path, encoding, notes)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return [(_records(path, text), "")]
    spaced = enumerate(map(guessing.by_spaces, _lines(text)), start=1)
    return [*((_delimited(path, text, each, trim), each) for each in ",;\t|"), (spaced, " ")]
