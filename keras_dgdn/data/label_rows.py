"""A table's rows, each with its label as one cell, in whatever form the table gives the labels."""

import re
from collections.abc import Iterator
from pathlib import Path

from dgdn_runtime import InputError
from keras_dgdn.data import classes, guessing, names, tables, tags
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.images import AT_RANDOM, CHOSEN
from keras_dgdn.data.spreadsheet import unescape
from keras_dgdn.data.tables import Columns, Row, Table

# The column that says how each image came to be labeled, and its name in a table whose owner has
# put `picked` to another use.
PICKED, SPARE_PICKED = "picked", "dgdn_picked"
WAYS_PICKED = (AT_RANDOM, *CHOSEN)
_ADVICE = "If an image can have several labels, pass --multi-label."


def filled_rows(path: Path, table: Table) -> list[tuple[int, list[str]]]:
    """The rows below the header, but for blank ones and repeats of it. Each is as wide as it."""
    found, width = [], len(table.header)
    for number, cells in table.rows:
        if cells == table.header or not any(cell.strip() for cell in cells):
            continue
        if any(cell.strip() for cell in cells[width:]) and table.delimiter:
            raise tables.too_many_cells(f"{path}, row {number}", width, len(cells))
        cells = [unescape(cell.strip()) for cell in cells]
        found.append((number, cells + [""] * (width - len(cells))))
    return found


def _of_class_columns(
    path: Path, classes: dict[int, str], rows: list[tuple[int, list[str]]], several: bool
) -> Iterator[str]:
    marks = [{name: guessing.mark(cells[i]) for i, name in classes.items()} for _, cells in rows]
    # A table that only ticks the classes that apply has no other way to say no.
    only_ticks = not any(0 in row.values() for row in marks)
    for (number, cells), row in zip(rows, marks, strict=True):
        if odd := [i for i, name in classes.items() if row[name] is None]:
            raise InputError(
                f"Expected 1, 0 or nothing in the column {classes[odd[0]]!r} of {path}, row "
                f"{number}. Found: {cells[odd[0]][:40]!r}. If that column is no class, remove it."
            )
        present = [name for name, mark in row.items() if mark == 1]
        unknown = [] if only_ticks and present else [n for n, mark in row.items() if mark == -1]
        if len(unknown) == len(row):
            yield ""
        elif several:
            yield tags.spell([*present, *(name + tags.UNKNOWN for name in unknown)])
        elif len(present) == 1:
            yield present[0]
        else:
            raise InputError(
                f"Expected one class to be marked in {path}, row {number}. Found "
                f"{present or 'none'}. If an image can have several labels or none, pass "
                "--multi-label."
            )


def _without_markers(path: Path, cells: list[str], notes: Findings) -> list[str]:
    if markers := sorted({cell for cell in cells if names.is_missing(cell)}):
        notes.add("tables", f"In {path}, {markers} stand for no label.")
    return ["" if cell in markers else cell for cell in cells]


def picked_column(header: list[str]) -> int | None:
    """The place of the column that says how each image came to be labeled."""
    keys = [names.key(cell) for cell in header]
    return next((keys.index(name) for name in (SPARE_PICKED, PICKED) if name in keys), None)


def parted_by_spaces(cells: list[str]) -> bool:
    """Whether these cells of several labels look like `cat dog`, and not like `hairline crack`."""
    parted = any(tags.SEPARATORS.search(cell) or cell[:1] in ("[", "{") for cell in cells)
    spaced = any(" " in cell and not cell.endswith(tags.UNKNOWN) for cell in cells)
    words = {word for cell in cells if " " in cell for word in cell.split()}
    return spaced and not parted and bool(words & set(cells))


def _as_lists(
    path: Path, cells: list[str], files: list[str], hows: list[str], notes: Findings
) -> list[str]:
    # Spaces part the labels only where nothing else could give an image several. The labelling
    # page never parts them so, and its rows are those that say how they were picked.
    typed = ["" if how in WAYS_PICKED else cell for cell, how in zip(cells, hows, strict=True)]
    if len(set(files)) == len(files) and parted_by_spaces(typed):
        notes.add("tables", f"The labels in {path} are parted by spaces. Otherwise use semicolons.")
        cells = [";".join(own.split()) or cell for cell, own in zip(cells, typed, strict=True)]
    return [cell and tags.spell(tags.split(cell)) for cell in cells]


def _warn_of_lists(path: Path, cells: list[str], problems: Findings) -> None:
    parts = {cell: set(map(names.key, tags.split(cell))) for cell in dict.fromkeys(cells)}
    alone = {name for found in parts.values() if len(found) == 1 for name in found}
    lists = [c for c, found in parts.items() if len(found) > 1 and (found & alone or ";" in c)]
    if lists:
        problems.add("labels", f"The label {lists[0]!r} in {path} counts as one class. {_ADVICE}")


def _single(cell: str, file: str, where: str) -> str:
    if (names := tags.listed(cell)) is not None and len(names) > 1:
        raise InputError(f"Expected one label for {file!r} in {where}. Found: {cell}. {_ADVICE}")
    return cell if names is None else "".join(names)


def read_rows(path: Path, columns: Columns, notes: Findings, problems: Findings) -> Iterator[Row]:
    """The rows of labels. With several labels, each row's are as `tags.spell` gives them."""
    table = (
        tables.of_files(path, columns, notes)
        if columns.masks
        else tables.find_header(path, columns, "label", notes)
    )
    chosen, rows = tables.choose(path, table, columns, notes), filled_rows(path, table)
    files = [cells[chosen["file"]] for _, cells in rows]
    if (folder := tables.folder_column(table, chosen)) is not None:
        files = [tables.in_folder(cells[chosen["file"]], cells[folder]) for _, cells in rows]
    picked = picked_column(table.header)
    hows = ["" if picked is None else names.key(cells[picked]) for _, cells in rows]
    if columns.masks:
        labels = [""] * len(rows)
    elif "label" in chosen:
        labels = _without_markers(path, [cells[chosen["label"]] for _, cells in rows], notes)
        if columns.multi_label:
            labels = _as_lists(path, labels, files, hows, notes)
        elif not columns.numbers:
            _warn_of_lists(path, labels, problems)
            classes.check_not_measured(table.header[chosen["label"]], labels, notes)
    else:
        among = guessing.class_columns([cells for _, cells in rows], table.classes)
        if len(named := {i: tables.unquote(table.header[i]) for i in among}) < 2:
            raise tables.no_header(path, columns, "label", table.header)
        notes.add("tables", f"In {path}, these columns are classes: {list(named.values())[:20]}.")
        labels = list(_of_class_columns(path, named, rows, columns.multi_label))
    for (number, cells), file, label, how in zip(rows, files, labels, hows, strict=True):
        where = f"{path}, row {number}"
        if re.search(r"[\r\n]", label):
            raise InputError(f"Expected names on one line in {where}. Is a quote left open?")
        group, split = (
            cells[chosen[role]] if role in chosen else "" for role in ("group", "split")
        )
        label = label if columns.multi_label else _single(label, file, where)
        yield Row(where, file, label, "" if names.is_missing(group) else group, split, how)
