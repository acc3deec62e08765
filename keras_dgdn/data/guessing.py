"""Telling a table's columns by what they hold, where their headers do not say."""

import re
from collections.abc import Sequence

from dgdn_runtime import files
from keras_dgdn.data import names

Rows = Sequence[Sequence[str]]
_FILE = re.compile(rf"{files.EXTENSION}(\?.*)?$", re.I)
_PARTED = (
    re.compile(rf"\s*(.*?{files.EXTENSION})\s+(\S.*?)\s*", re.I),
    re.compile(rf"\s*(\S+)\s+(.*{files.EXTENSION})\s*", re.I),
)
_MARKS = dict.fromkeys(["1", "true", "yes", "y", "x", "✓"], 1)
_MARKS |= dict.fromkeys(["0", "false", "no", "n"], 0) | {"-1": -1}


def names_a_file(cell: str) -> bool:
    """Whether a cell ends as an image's name or address does."""
    return bool(_FILE.search(cell.strip().strip('"')))


def file_columns(rows: Rows) -> list[int]:
    """The columns in which nearly every cell names an image."""
    width = max(map(len, rows), default=0)
    counts = [sum(names_a_file(row[i]) for row in rows if i < len(row)) for i in range(width)]
    return [i for i, count in enumerate(counts) if count >= 0.8 * len(rows)]


def by_spaces(line: str) -> list[str]:
    """The cells of a line without separators. A file's name may hold spaces too."""
    if names_a_file(line) and len(line.split()) == 1:
        return [line.strip()]
    if match := _PARTED[0].fullmatch(line):
        return [match[1], *match[2].split()]
    return list(match.groups()) if (match := _PARTED[1].fullmatch(line)) else line.split()


def mark(cell: str) -> int | None:
    """1, 0 or -1 for a cell that says yes, no or nothing, and None for any other."""
    plain = names.class_key(re.sub(r"(?<=\d)e[-+]?0+$", "", cell, flags=re.I))
    return -1 if not cell or names.is_missing(cell) else _MARKS.get(plain)


def class_columns(rows: Rows, among: Sequence[int]) -> list[int]:
    """Those of the columns in which most of the filled cells say yes or no."""
    seen = ([mark(row[i]) for row in rows] for i in among)
    pairs = zip(among, seen, strict=True)
    return [i for i, marks in pairs if marks.count(0) + marks.count(1) > 3 * marks.count(None)]
