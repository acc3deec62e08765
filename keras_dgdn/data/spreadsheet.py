"""Writing CSV in which every name stays text in a spreadsheet."""

import csv
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dgdn_runtime.storage import replacing
from dgdn_runtime.terminal import printable

# Apostrophes that are already there are counted in, so that `unescape` undoes `escape` exactly.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def escape(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(text: str) -> str:
    """The text that `escape` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path | None, rows: Iterable[Iterable[Any]]) -> None:
    """Write to standard output, or to a file with the byte-order mark that Excel needs."""
    cells = (map(escape, row) for row in rows)
    if path is None:
        if sys.stdout.isatty():
            cells = (map(printable, map(str, row)) for row in cells)
        csv.writer(sys.stdout, lineterminator="\n").writerows(cells)
        return
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(cells)
