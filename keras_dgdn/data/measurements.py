"""A table's column of numbers, as spreadsheets in any country write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

from dgdn_runtime import InputError
from keras_dgdn.data import names
from keras_dgdn.data.catalogue import Catalogue

# A number may have a unit before or after it. Spaces and apostrophes may group its digits.
_CELL = re.compile(r"([^\d.,+-]*)([-+]?[.,]?\d(?:[\d.,]|[ '’](?=\d{3}))*)(e[-+]?\d+)?(\D*)", re.I)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(_\d{2,3})*_\d{3}")
_NO_VALUE = ("na", "n/a", "none", "null", "?", "-", "–", "—")
_LARGEST = 1e15
# Each cell comes after the place that it has in its table.
Cells = Iterable[tuple[str, str]]


def _parts(where: str, cell: str) -> tuple[str, str, str]:
    """A cell's digits with their separators, any exponent, and any unit."""
    found = _CELL.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-").strip())
    if not found or re.search(r"[<>≤≥(+-]", found[1] + found[4][:1]):
        raise InputError(f"Expected a number in {where}. Found: {cell[:40]!r}.")
    return re.sub("[ '’]", "", found[2]), found[3] or "", names.key(found[1] + found[4])


def _decimal_mark(digits: str) -> str | None:
    """The mark that these digits show to be the decimal one. In 1,234 it could be either."""
    marks = re.findall("[.,]", digits)
    if not marks or len(set(marks)) > 1:
        return marks[-1] if marks else None
    if not _GROUPED.fullmatch(digits.replace(marks[0], "_")):
        return marks[0]
    return ",."[marks[0] == ","] if len(marks) > 1 else None


def _mark_of(parts: dict[str, tuple[str, str, str]]) -> str:
    shown = {
        _decimal_mark(digits + "0" * bool(power)): at for at, (digits, power, _) in parts.items()
    }
    shown.pop(None, None)
    if len(shown) > 1:
        raise InputError(
            f"Expected one decimal mark. Found a point in {shown['.']} and a comma in {shown[',']}."
        )
    # A point before three digits is a decimal one, unless other cells are plain hundreds.
    hundreds = any(re.fullmatch(r"[-+]?\d{3}", digits) for digits, *_ in parts.values())
    for where, (digits, *_) in () if shown else parts.items():
        if "," in digits or ("." in digits and hundreds):
            raise InputError(
                f"Expected a plain number in {where}. Found {digits}, in which the mark may be a "
                "decimal one or may part the thousands. Write no mark for thousands, or give one "
                "number another count of decimals."
            )
    return next(iter(shown), None) or "."


def read(cells: Cells) -> list[float]:
    """Give the number in each cell. The whole column decides which mark is the decimal one."""
    parts = {f"{where} ({cell[:40]!r})": _parts(where, cell) for where, cell in cells}
    units = {unit: where for where, (*_, unit) in parts.items() if unit}
    if len(units) > 1:
        first, second, *_ = units.values()
        raise InputError(
            f"Expected one unit for all the numbers. Found others in {first} and {second}."
        )
    mark, found = _mark_of(parts), []
    for where, (digits, power, _) in parts.items():
        whole, _, rest = digits.partition(mark)
        grouped = re.sub("[.,]", "_", whole)
        plain = ("_" not in grouped or _GROUPED.fullmatch(grouped)) and not re.search("[.,]", rest)
        found.append(float(f"{grouped.replace('_', '')}.{rest}{power}") if plain else math.inf)
        if not abs(found[-1]) < _LARGEST:
            raise InputError(
                f"Expected a number below {_LARGEST:g}, with one decimal mark, in {where}."
            )
    return found


def take(catalogue: Catalogue, column: str) -> None:
    """Turn the labels of a catalogue into numbers, which the `label` then holds."""
    db, catalogue.target, catalogue.target_names = catalogue.db, "numbers", [column]
    db.create_function("no_value", 1, lambda cell: names.key(cell or "") in _NO_VALUE)
    if count := db.execute("UPDATE images SET label = NULL WHERE no_value(label)").rowcount:
        catalogue.notes.add("tables", f"{count:,} cells such as NA stand for no number.")
    rows = db.execute("SELECT id, origin, label FROM images WHERE label NOT NULL").fetchall()
    values = read((where, cell) for _, where, cell in rows)
    pairs = ((int(v) if v.is_integer() else v, row[0]) for v, row in zip(values, rows, strict=True))
    db.executemany("UPDATE images SET label = ?, class = 0 WHERE id = ?", pairs)
