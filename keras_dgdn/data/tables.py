"""A table of labels or captions: finding its header and its columns."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dgdn_runtime import InputError
from keras_dgdn.data import grids, guessing, names
from keras_dgdn.data.drawn import Drawn
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.spreadsheet import unescape

# Each role's usual headers, the likeliest first. "choice" is Label Studio's.
_HEADERS = {
    "file": ("file", "filename", "file_name", "image", "image_name", "path", "image_id", "id"),
    "label": ("label", "class", "category", "choice", "labels", "classes", "categories", "tags"),
    "caption": ("caption", "captions", "text", "comment", "sentence", "sentences", "description"),
    "group": ("group", "patient", "patient_id", "plate", "batch"),
    "split": ("split",),
}
FILE_HEADERS = _HEADERS["file"]
# A column with one of these headers has the folder of each row's file.
_FOLDER_HEADERS = (
    "relativepath",
    "relative_path",
    "folder",
    "subfolder",
    "directory",
    "dir",
    "path",
)
TITLE_ROWS = 50
METADATA = ("metadata.csv", "metadata.jsonl")
NUMBERED_CAPTION = re.compile(r"\s*caption[ _-]?\d+\s*", re.I)


class Columns(NamedTuple):
    """How the user says that a table is to be read. An empty `group` turns groups off."""

    file: str | None = None
    label: str | None = None
    group: str | None = None
    caption: str | None = None
    encoding: str | None = None
    multi_label: bool = False
    from_names: bool = False
    # The rows give no classes: the `label` column holds numbers, or masks lie elsewhere.
    numbers: bool = False
    masks: bool = False


class Row(NamedTuple):
    """One row. `where` names it in a message. `label` may be a caption, or None for none."""

    where: str
    file: str
    label: str | None
    group: str
    split: str
    picked: str = ""
    shapes: Sequence[Drawn] | None = None


class Table(NamedTuple):
    """A header and the rows below it.

    Attributes:
        start: The number of the header's row. It is 0 where the file has none, and one is made up.
        roles: For each role, the columns that could have it, the likeliest first.
        classes: Where no column has the labels, the columns that may each be a class.
    """

    header: list[str]
    rows: grids.Grid
    delimiter: str
    start: int
    roles: dict[str, list[int]]
    classes: Sequence[int] = ()


_Top = list[tuple[int, list[str]]]  # The first rows of a file that are not blank.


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


def no_header(path: Path, columns: Columns, target: str, found: list[str]) -> NoHeaderError:
    """The error for a table whose likeliest header is `found`."""
    file, label = (getattr(columns, r) or "/".join(_HEADERS[r][:4]) for r in ("file", target))
    kind = "number" if columns.numbers else target
    return NoHeaderError(
        f"Expected a header row with a file column ({file}) and a {target} column ({label}) "
        f"in {path}. Found: {[cell[:40] for cell in found[:20]]}. Add a header, "
        f"or name the columns with --file-column and --{kind}-column."
        + " For a column of measurements, pass --number-column."
        * (target == "label" and not columns.numbers)
    )


def _roles(
    cells: list[str], below: guessing.Rows, columns: Columns, target: str
) -> dict[str, list[int]]:
    """An `id` that is a row's number gives way to the one column that holds files' names."""
    found = _candidates(cells, columns, target)
    only_ids = all(_header_key(cells[i]).endswith("id") for i in found["file"])
    if below and only_ids and not columns.file and not any(map(guessing.names_a_file, cells)):
        holding = [i for i in guessing.file_columns(below) if i < len(cells)]
        if len(holding) == 1 and holding != found[target][:1]:
            found["file"] = holding
    return found


def _by_content(top: _Top, columns: Columns, target: str) -> Iterator[tuple[int, Table]]:
    """A table whose header names no label column, with the place of its first row in `top`."""
    rows = [cells for _, cells in top]
    for i, (number, cells) in enumerate(top[:TITLE_ROWS]):
        if any(map(guessing.names_a_file, cells)):
            break
        roles = _roles(cells, rows[i + 1 :], columns, target)
        taken = {*itertools.chain(*roles.values())}
        rest = [n for n, cell in enumerate(cells) if n not in taken and cell.strip()]
        rest = [n for n in rest if _header_key(cells[n]) not in (*_HEADERS["file"], "index", "#")]
        if roles["file"] and len(rest) > 1 and target == "label" and not columns.label:
            yield i + 1, Table(cells, iter(()), "", number, roles, rest)
        elif len(cells) == 2 and len(rest) == 1 and not getattr(columns, target):
            plain = _header_key(cells[rest[0]]) not in _HEADERS["caption"]
            if plain and roles["file"] and guessing.file_columns(rows[i + 1 :]) == roles["file"]:
                yield i + 1, Table(cells, iter(()), "", number, roles | {target: rest})
    first = next((i for i, row in enumerate(rows) if any(map(guessing.names_a_file, row))), 0)
    if any(sum(bool(cell.strip()) for cell in row) > 1 for row in rows[:first][-1:]):
        return  # That row is a header, and has been found wanting.
    holding = guessing.file_columns(rows[first:])
    width = max((n + 1 for row in rows[first:] for n, c in enumerate(row) if c.strip()), default=0)
    if width == 2 and len(holding) == 1 and not (columns.file or getattr(columns, target)):
        header = ["file", target][:: -1 if holding[0] else 1]
        yield first, Table(header, iter(()), "", 0, _candidates(header, columns, target))


def _by_name(top: _Top, columns: Columns, target: str) -> Iterator[tuple[int, Table]]:
    rows = [cells for _, cells in top]
    for i, (number, cells) in enumerate(top[:TITLE_ROWS]):
        named = _candidates(cells, columns, target)[target]
        if named and (roles := _roles(cells, rows[i + 1 :], columns, target))["file"]:
            yield i + 1, Table(cells, iter(()), "", number, roles)


def find_header(path: Path, columns: Columns, target: str, notes: Findings) -> Table:
    """The table in a file. `target` is a role. Headers count first, and then what cells hold."""
    readings = []
    for grid, delimiter in grids.readings(path, target == "label", columns.encoding, notes):
        filled = (row for row in grid if any(cell.strip() for cell in row[1]))
        readings.append((list(itertools.islice(filled, 2 * TITLE_ROWS)), grid, delimiter))
    # Spaces part the columns only where no separator does, and never those of captions.
    spaced = [each for each in readings if each[2] == " " and target == "label"]
    for some in ([each for each in readings if each[2] != " "], spaced):
        for search in (_by_name, _by_content) if target == "label" else (_by_name,):
            tables = [
                table._replace(rows=itertools.chain(top[first:], grid), delimiter=delimiter)
                for top, grid, delimiter in some
                for first, table in itertools.islice(search(top, columns, target), 1)
            ]
            if len(tables) > 1 and not tables[0].delimiter:
                raise InputError(
                    f"Expected one table of {target}s in {path}. Found {len(tables)} sheets."
                )
            # Nobody has said that a folder's metadata holds labels, so its header must.
            if not tables or (
                search is _by_content and path.name.lower() in METADATA and not tables[0].classes
            ):
                continue
            table = max(tables, key=lambda each: len(each.header))
            if search is _by_content and not table.classes:
                place = table.roles[target][0] + 1
                notes.add(
                    "columns",
                    f"No header of {path} is a usual one for labels, so column {place} gives them.",
                )
            return table
    seen = [top[0][1] for top, _, delimiter in readings if top and delimiter != " "]
    raise no_header(path, columns, target, max(seen, key=len, default=[""]))


def of_files(path: Path, columns: Columns, notes: Findings) -> Table:
    """Find a table that may have no labels, by letting its column of files stand for those too."""
    for name in [columns.file] if columns.file else FILE_HEADERS:
        with contextlib.suppress(NoHeaderError):
            table = find_header(path, columns._replace(label=name), "label", notes)
            return table._replace(roles=table.roles | {"label": []})
    return find_header(path, columns, "label", notes)


def folder_column(table: Table, chosen: dict[str, int]) -> int | None:
    """Give the place of any column that has the files' folders, and no other role."""
    keys = {_header_key(cell): i for i, cell in enumerate(table.header) if i not in chosen.values()}
    return next((keys[name] for name in _FOLDER_HEADERS if name in keys), None)


def in_folder(file: str, folder: str) -> str:
    """Give a file's name below its folder, unless it has a folder of its own."""
    if not (file and folder) or re.search(r"[/\\]", file):
        return file
    if guessing.names_a_file(folder):
        return folder if re.split(r"[/\\]", folder)[-1] == file else file
    return f"{folder}/{file}"


def choose(path: Path, table: Table, columns: Columns, notes: Findings) -> dict[str, int]:
    """Each role's column, where it has one."""
    chosen, header = {}, table.header
    for role, found in table.roles.items():
        if not found and getattr(columns, role, None):
            raise InputError(
                f"Expected a column {getattr(columns, role)!r} in {path}. Found: {header}."
            )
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
