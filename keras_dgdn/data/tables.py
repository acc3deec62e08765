"""A label table's rows: finding its header and its columns."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dgdn_runtime import InputError
from keras_dgdn.data import grids, names
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.spreadsheet import unescape

# Each role's usual headers, the likeliest first. "choice" is Label Studio's.
_HEADERS = {
    "file": ("file", "filename", "file_name", "image", "path", "id"),
    "label": ("label", "class", "category", "choice"),
    "group": ("group", "patient", "patient_id", "plate", "batch"),
    "split": ("split",),
}
_TITLE_ROWS = 50


class Columns(NamedTuple):
    """Headers that the user named. An empty `group` turns groups off."""

    file: str | None = None
    label: str | None = None
    group: str | None = None


class Row(NamedTuple):
    """One row. `where` names it in a message."""

    where: str
    file: str
    label: str
    group: str
    split: str


class NoHeaderError(InputError):
    """No row names both a file column and a label column."""


def _header_key(cell: str) -> str:
    return re.sub(r"[ -]", "_", names.key(cell))


def _candidates(cells: Sequence[str], columns: Columns) -> dict[str, list[int]]:
    """For each role, the columns that could have it, the likeliest first."""
    keys, found = [_header_key(cell) for cell in cells], {}
    for role, usual in _HEADERS.items():
        named = getattr(columns, role, None)
        wanted = usual if named is None else [_header_key(named)] if named else []
        found[role] = [i for name in wanted for i, key in enumerate(keys) if key == name]
    return found


def _find_header(path: Path, columns: Columns) -> tuple[list[str], grids.Grid]:
    """The header's cells, and the rows below it."""
    tables, seen = [], [[""]]
    for grid in grids.readings(path):
        filled = (cells for _, cells in grid if any(cell.strip() for cell in cells))
        for i, cells in enumerate(itertools.islice(filled, _TITLE_ROWS)):
            found = _candidates(cells, columns)
            if found["file"] and found["label"]:
                tables.append((cells, grid))
                break
            seen += [cells] * bool(i == 0 or found["file"] or found["label"])
    if not tables:
        file, label = (getattr(columns, r) or "/".join(_HEADERS[r]) for r in ("file", "label"))
        raise NoHeaderError(
            f"Expected a header row with a file column ({file}) and a label column ({label}) in "
            f"{path}. Found: {[cell[:40] for cell in max(seen, key=len)[:20]]}. Add a header, or "
            "name the columns with --file-column and --label-column."
        )
    if len(tables) > 1:
        raise InputError(f"Expected one table of labels in {path}. Found {len(tables)} sheets.")
    return tables[0]


def _choose(path: Path, header: list[str], columns: Columns, notes: Findings) -> dict[str, int]:
    chosen = {}
    for role, found in _candidates(header, columns).items():
        if not found and getattr(columns, role, None):
            raise InputError(f"Expected a column {columns.group!r} in {path}. Found: {header}.")
        if not found:
            continue
        chosen[role], name = found[0], header[found[0]].strip()
        others = [header[i].strip() for i in found[1:] if _header_key(header[i]) != "id"]
        if _header_key(name) in map(_header_key, others):
            raise InputError(f"Expected one column {name!r} in {path}. Found several.")
        if others or (role == "group" and columns.group is None):
            notes.add(
                "columns",
                f"The {role} column of {path} is {name!r}. --{role}-column names another.",
            )
    return chosen


def read_rows(path: Path, columns: Columns, notes: Findings) -> Iterator[Row]:
    """The rows below the header, but for blank ones and repeats of the header."""
    header, grid = _find_header(path, columns)
    chosen = _choose(path, header, columns, notes)
    for number, cells in grid:
        where = f"{path}, row {number}"
        if cells == header or not any(cell.strip() for cell in cells):
            continue
        if any(cell.strip() for cell in cells[len(header) :]) and path.suffix.lower() != ".xlsx":
            raise InputError(
                f"Expected {len(header)} cells in {where}. Found {len(cells)}. Put quotes around "
                "text that holds the separator."
            )
        cells += [""] * (len(header) - len(cells))
        file, label, group, split = (
            unescape(cells[chosen[role]].strip()) if role in chosen else "" for role in _HEADERS
        )
        if re.search(r"[\r\n]", file + label):
            raise InputError(f"Expected names on one line in {where}. Is a quote left open?")
        if re.fullmatch(r'\{"choices":.*\}|\[\s*["\'\d].*,.*\]', label):
            raise InputError(f"Expected one label for {file!r} in {where}. Found: {label}.")
        yield Row(where, file, label, group, split)
