"""A table of labels or captions: finding its header and its columns."""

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
    "file": ("file", "filename", "file_name", "image", "image_name", "path", "image_id", "id"),
    "label": ("label", "class", "category", "choice"),
    "caption": ("caption", "captions", "text", "comment", "sentence", "sentences", "description"),
    "group": ("group", "patient", "patient_id", "plate", "batch"),
    "split": ("split",),
}
TITLE_ROWS = 50
METADATA = ("metadata.csv", "metadata.jsonl")
NUMBERED_CAPTION = re.compile(r"\s*caption[ _-]?\d+\s*", re.I)


class Columns(NamedTuple):
    """Headers that the user named. An empty `group` turns groups off."""

    file: str | None = None
    label: str | None = None
    group: str | None = None
    caption: str | None = None


class Row(NamedTuple):
    """One row. `where` names it in a message. `label` may be a caption, or None for none."""

    where: str
    file: str
    label: str | None
    group: str
    split: str


class NoHeaderError(InputError):
    """No row names both a file column and a label or caption column."""


def too_many_cells(where: str, expected: int, found: int) -> InputError:
    """The error for a row that is longer than its header."""
    return InputError(
        f"Expected {expected} cells in {where}. Found {found}. Put quotes around text that holds "
        "the separator."
    )


def unquote(cell: str) -> str:
    """A cell that was read without trimming, so that quotes after a space are still there."""
    return unescape(re.sub(r'^"(.*)"$', r"\1", cell.strip()))


def _header_key(cell: str) -> str:
    return re.sub(r"[ -]", "_", names.key(unquote(cell)))


def _candidates(cells: Sequence[str], columns: Columns, target: str) -> dict[str, list[int]]:
    """For each role, the columns that could have it, the likeliest first."""
    keys, found = [_header_key(cell) for cell in cells], {}
    for role in ("file", target, "group", "split"):
        usual, named = _HEADERS[role], getattr(columns, role, None)
        wanted = usual if named is None else [_header_key(named)] if named else []
        found[role] = [i for name in wanted for i, key in enumerate(keys) if key == name]
        if role == "caption" and named is None and not found[role]:
            found[role] = [i for i, key in enumerate(keys) if NUMBERED_CAPTION.fullmatch(key)][:1]
    return found


def find_header(path: Path, columns: Columns, target: str) -> tuple[list[str], grids.Grid, str]:
    """The header's cells, the rows below it, and their delimiter. `target` is a role."""
    tables, seen = [], [[""]]
    for grid, delimiter in grids.readings(path, trim=target == "label"):
        filled = (cells for _, cells in grid if any(cell.strip() for cell in cells))
        for i, cells in enumerate(itertools.islice(filled, TITLE_ROWS)):
            found = _candidates(cells, columns, target)
            if found["file"] and found[target]:
                tables.append((cells, grid, delimiter))
                break
            seen += [cells] * bool(i == 0 or found["file"] or found[target])
    if not tables:
        file, label = (getattr(columns, r) or "/".join(_HEADERS[r]) for r in ("file", target))
        raise NoHeaderError(
            f"Expected a header row with a file column ({file}) and a {target} column ({label}) "
            f"in {path}. Found: {[cell[:40] for cell in max(seen, key=len)[:20]]}. Add a header, "
            f"or name the columns with --file-column and --{target}-column."
        )
    if len(tables) > 1:
        raise InputError(f"Expected one table of {target}s in {path}. Found {len(tables)} sheets.")
    return tables[0]


def choose(
    path: Path, header: list[str], columns: Columns, target: str, notes: Findings
) -> dict[str, int]:
    """Each role's column, where it has one."""
    chosen = {}
    for role, found in _candidates(header, columns, target).items():
        if not found and getattr(columns, role, None):
            raise InputError(f"Expected a column {columns.group!r} in {path}. Found: {header}.")
        if not found:
            continue
        chosen[role], name = found[0], header[found[0]].strip()
        others = [
            header[i].strip()
            for i in found[1:]
            if not _header_key(header[i]).endswith("id") or role != "file"
        ]
        if _header_key(name) in map(_header_key, others):
            raise InputError(f"Expected one column {name!r} in {path}. Found several.")
        if others or (role == "group" and columns.group is None):
            notes.add(
                "columns",
                f"The {role} column of {path} is {name!r}. --{role}-column names another.",
            )
    return chosen


def read_rows(path: Path, columns: Columns, notes: Findings) -> Iterator[Row]:
    """The rows of labels below the header, but for blank ones and repeats of the header."""
    header, grid, _ = find_header(path, columns, "label")
    chosen = choose(path, header, columns, "label", notes)
    for number, cells in grid:
        where = f"{path}, row {number}"
        if cells == header or not any(cell.strip() for cell in cells):
            continue
        if any(cell.strip() for cell in cells[len(header) :]) and path.suffix.lower() != ".xlsx":
            raise too_many_cells(where, len(header), len(cells))
        cells += [""] * (len(header) - len(cells))
        file, label, group, split = (
            unescape(cells[chosen[role]].strip()) if role in chosen else ""
            for role in ("file", "label", "group", "split")
        )
        if re.search(r"[\r\n]", label):
            raise InputError(f"Expected names on one line in {where}. Is a quote left open?")
        if re.fullmatch(r'\{"choices":.*\}|\[\s*["\'\d].*,.*\]', label):
            raise InputError(f"Expected one label for {file!r} in {where}. Found: {label}.")
        yield Row(where, file, label, group, split)
