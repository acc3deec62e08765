"""Setting labeled images aside for validation."""

import collections
import hashlib
import itertools
import json
from collections.abc import Container

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.catalogue import Catalogue

_SHARE, _MOST = 0.2, 2000
# With fewer labels, an estimate would be loose and the model would miss them.
_LEAST_LABELS, _LEAST_PER_CLASS = 100, 15
NO_ESTIMATE = (
    "There is no estimate of the error, since no labeled image was held out. To get one, pass "
    "--cross-validate, which trains three more models, or use a --backbone. Each class needs two "
    "labels or more."
)


def form_units(catalogue: Catalogue) -> None:
    """Give one `unit` to all images that a group or a copy of a picture links."""
    from scipy.sparse import coo_array, csgraph

    db = catalogue.db
    size = catalogue.one("SELECT max(id) FROM images") + 1
    # Each image is linked to the first of its group, and to the first copy of its picture.
    query = "SELECT id, min(id) OVER (PARTITION BY {0}) FROM images WHERE {0} NOT NULL"
    pairs = itertools.chain(*(db.execute(query.format(link)) for link in ("grp", "digest")))
    ends = np.fromiter(pairs, ("int64", 2)).T
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(size, size))
    components = csgraph.connected_components(graph, directed=False)[1]
    # A unit is called by its first name, which does not change when other images are added.
    db.execute("CREATE TEMP TABLE units (component INTEGER PRIMARY KEY, first_name)")
    db.create_function("component", 1, lambda image: int(components[image]))
    db.execute("INSERT INTO units SELECT component(id), min(name) FROM images GROUP BY 1")
    db.execute(
        "UPDATE images SET unit = (SELECT first_name FROM units WHERE component = component(id))"
    )
    db.execute("DROP TABLE units")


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
    Images named in `trained_on` stay. With `alone`, the unlabeled images count as a class.
    """
    db = catalogue.db
    counted = "" if alone else " AND class >= 0"
    if catalogue.one(f"SELECT count(*) FROM images WHERE split = 'val'{counted}"):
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
    rows = db.execute(f"SELECT unit, class, name {labeled} ORDER BY lot(unit)")
    held: collections.Counter[int] = collections.Counter()
    chosen = []
    for unit, members in itertools.groupby(rows, lambda row: row[0]):
        counts, seen = collections.Counter[int](), False
        for _, number, name in members:
            counts[number] += 1
            seen |= name in trained_on
        # The change in the squared distance from each class's wanted count.
        change = sum(n * (n + 2 * (held[c] - share * totals[c])) for c, n in counts.items())
        if change <= 0 and not seen and all(held[c] + n < totals[c] for c, n in counts.items()):
            held += counts
            chosen.append(unit)
    db.execute(
        "UPDATE images SET split = 'val' "
        "WHERE split = 'train' AND unit IN (SELECT value FROM json_each(?))",
        (json.dumps(chosen),),
    )
