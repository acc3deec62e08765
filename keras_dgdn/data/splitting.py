"""Setting labeled images aside for validation."""

import collections
import hashlib
import itertools
from collections.abc import Container, Iterable, Sequence

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import FAIR

_SHARE, _MOST = 0.2, 2000
# With fewer labels, an estimate would be loose and the model would miss them.
_LEAST_LABELS, _LEAST_PER_CLASS = 100, 15
NO_ESTIMATE = (
    "There is no estimate of the error, since no labeled image was held out. To get one, pass "
    "--cross-validate, which trains three more models, or use a --backbone. Each class needs two "
    "labels or more."
)


def _components(catalogue: Catalogue, column: str, pairs: Iterable[Sequence[int]]) -> np.ndarray:
    """A number for each id, which those share that the column's value or one of `pairs` links."""
    roots = np.arange(catalogue.one("SELECT max(id) FROM images") + 1)

    def root(image: int) -> int:
        while roots[image] != image:
            roots[image] = roots[roots[image]]
            image = roots[image]
        return image

    query = f"""SELECT id, first FROM images JOIN (SELECT {column} AS link, min(id) AS first
        FROM images WHERE {column} NOT NULL GROUP BY 1 HAVING count(*) > 1) ON {column} = link"""
    for one, other in itertools.chain(pairs, catalogue.db.execute(query)):
        roots[root(one)] = root(other)
    while ((nearer := roots[roots]) != roots).any():
        roots = nearer
    return roots


def form_units(catalogue: Catalogue, near_copies: Iterable[Sequence[int]] = ()) -> None:
    """Give one `picture` to an image's copies, and one `unit` to all that those or groups link."""
    db, components = catalogue.db, _components(catalogue, "digest", near_copies)
    db.create_function("component", 1, lambda image: int(components[image]))
    db.execute("UPDATE images SET picture = component(id)")
    copies = db.execute("SELECT id, picture FROM images WHERE id != picture")
    components = _components(catalogue, "grp", copies)
    # A unit is called by its first name, which does not change when other images are added.
    db.execute("CREATE TEMP TABLE units (component INTEGER PRIMARY KEY, first_name)")
    db.execute("INSERT INTO units SELECT component(id), min(name) FROM images GROUP BY 1")
    db.execute(
        "UPDATE images SET unit = (SELECT first_name FROM units WHERE component = component(id))"
    )
    db.execute("DROP TABLE units")


def mark_leaks(catalogue: Catalogue) -> None:
    """Mark each held-out image whose unit is also trained on, or for a test image, validated on."""
    catalogue.db.execute(
        """UPDATE images SET leaked = CASE split
        WHEN 'val' THEN unit IN (SELECT unit FROM images WHERE split = 'train')
        ELSE unit IN (SELECT unit FROM images WHERE split IN ('train', 'val')) END
        WHERE split IN ('val', 'test')"""
    )


def _share(labels: int, classes: int, asked: float | None) -> float:
    if asked is None:
        enough = labels >= max(_LEAST_LABELS, _LEAST_PER_CLASS * classes)
        return min(_SHARE, _MOST / labels) if enough else 0
    if not 0 <= asked < 1:
        raise InputError(f"Expected a validation share from 0 to below 1. Found: {asked}.")
    return asked


def hold_out(
    catalogue: Catalogue,
    share: float | None,
    seed: int,
    trained_on: Container[str] = (),
    alone: bool = False,
) -> None:
    """Move about `share` of each class's labels to the validation split, unless there is one.

    Units move whole, their unlabeled images too, and each class keeps a label to train on.
    Images named in `trained_on` stay, as do those that a model chose. With
    `alone`, the unlabeled images count as a class.
    """
    db = catalogue.db
    counted = "" if alone else " AND class >= 0"
    if catalogue.one(f"SELECT count(*) FROM images WHERE split = 'val' AND NOT leaked{counted}"):
        if share:
            raise InputError("Expected no validation share: the data has a validation split.")
        return
    labeled = f"FROM images WHERE split = 'train'{counted}"
    totals = dict(db.execute(f"SELECT class, count(*) {labeled} GROUP BY class"))
    share = _share(sum(totals.values()), len(totals), share)
    if not share:
        return
    # An order by hash leaves most images on their side when labels are added.
    db.create_function("lot", 1, lambda unit: hashlib.sha256(f"{seed} {unit}".encode()).digest())
    rows = db.execute(f"SELECT unit, class, name, {FAIR} {labeled} ORDER BY lot(unit)")
    held: collections.Counter[int] = collections.Counter()
    chosen = []
    for unit, members in itertools.groupby(rows, lambda row: row[0]):
        counts, seen = collections.Counter[int](), False
        for _, number, name, fair in members:
            counts[number] += 1
            seen |= name in trained_on or not fair
        # The change in the squared distance from each class's wanted count.
        change = sum(n * (n + 2 * (held[c] - share * totals[c])) for c, n in counts.items())
        if change <= 0 and not seen and all(held[c] + n < totals[c] for c, n in counts.items()):
            held += counts
            chosen.append(unit)
    db.create_function("chosen", 1, set(chosen).__contains__)
    db.execute("UPDATE images SET split = 'val' WHERE split = 'train' AND chosen(unit)")
