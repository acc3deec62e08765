"""Several labels for one image: how a cell spells them, and the rows of 1, 0 and -1 they give."""

import json
import re
from collections.abc import Iterable, Sequence

import numpy as np

from keras_dgdn.data.names import class_key, tidy

# A cell with the first says that no class applies. A name with the second is neither yes nor no.
NONE, UNKNOWN = "(none)", " (unknown)"
SEPARATORS = re.compile(r"[;,|]")


def listed(cell: str) -> list[str] | None:
    """The names in a cell that holds a list as JSON, Python or Label Studio writes it."""
    if not re.fullmatch(r'\{\s*"choices":.*\}|\[.*\]', cell):
        return None
    for text in (cell, cell.replace("'", '"')):
        try:
            found = json.loads(text)
            return [str(name) for name in (found["choices"] if isinstance(found, dict) else found)]
        except (KeyError, RecursionError, TypeError, ValueError):
            continue
    return None


def split(cell: str) -> list[str]:
    """The names in a cell. It has none if it is empty, or says that no class applies."""
    names = listed(cell)
    names = SEPARATORS.split(cell) if names is None else names
    return [tidy(name) for name in names if tidy(name) not in ("", NONE)]


def spell(names: Iterable[str]) -> str:
    """The cell that `split` gives these names for."""
    names = list(dict.fromkeys(names))
    plain = not any(SEPARATORS.search(name) or name[0] in "[{" for name in names)
    return (";".join(names) or NONE) if plain else json.dumps(names, ensure_ascii=False)


def rows(cells: Sequence[str | None], classes: Sequence[str]) -> np.ndarray:
    """A row for each cell: 1 for a class that it names, and else 0. With no cell, all are -1."""
    places = {class_key(name): number for number, name in enumerate(classes)}
    found = np.zeros((len(cells), len(classes)), "int8")
    for row, cell in zip(found, cells, strict=True):
        row -= cell is None
        for name in sorted(split(cell or ""), key=lambda name: not name.endswith(UNKNOWN)):
            row[places[class_key(name.removesuffix(UNKNOWN))]] = -1 if name.endswith(UNKNOWN) else 1
    return found


def of_row(row: np.ndarray, classes: Sequence[str]) -> str | None:
    """The cell for a row of 1, 0 and -1."""
    names = (classes[n] + UNKNOWN * int(row[n] < 0) for n in np.flatnonzero(row).tolist())
    return None if (row < 0).all() else spell(names)


def strata(y: np.ndarray) -> np.ndarray:
    """A class to deal each label by: its rarest, one more for none, or -1 for no label."""
    if y.ndim == 1:
        return y
    counts = np.where(y == 1, (y == 1).sum(axis=0), np.inf)
    rarest = np.where((y == 1).any(axis=1), counts.argmin(axis=1), y.shape[1])
    known = (y >= 0).any(axis=1)
    sizes = np.bincount(rarest[known], minlength=y.shape[1] + 1)
    # A class's only image would never be hidden, though its other classes could be judged.
    return np.where(known, np.where(sizes[rarest] > 1, rarest, sizes.argmax()), -1)
