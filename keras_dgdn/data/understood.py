"""What reading made of each image, as the rows of a table that can be read again."""

from collections.abc import Iterator
from typing import Any

from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.label_rows import PICKED

# Copies of one picture are a group too, which is called by the first of them.
_GROUP = """coalesce(grp, CASE WHEN unit IN
    (SELECT unit FROM images GROUP BY 1 HAVING count(*) > 1) THEN unit END)"""


def split_rows(catalogue: Catalogue) -> Iterator[tuple[Any, ...]]:
    """Give the rows of `split.csv`."""
    yield "file", "label", "group", "split"
    names = dict(enumerate(catalogue.class_names))
    query = f"""SELECT name, class, label, {_GROUP}, split FROM images
        ORDER BY split DESC, class < 0, name"""
    for name, number, label, group, split in catalogue.db.execute(query):
        yield (
            name,
            names.get(number, "") if names and not catalogue.multi_label else label,
            group,
            split,
        )


def table(catalogue: Catalogue) -> Iterator[tuple[Any, ...]]:
    """Give those rows with all that reading them again needs: any captions, and any `picked`."""
    rows = split_rows(catalogue)
    header, picked = next(rows), catalogue.one("SELECT count(picked) FROM images")
    yield (
        "file",
        "caption" if catalogue.has_captions else "label",
        *header[2:],
        *[PICKED] * bool(picked),
    )
    for name, label, *rest in rows:
        image, how = catalogue.db.execute(
            "SELECT id, picked FROM images WHERE name = ?", (name,)
        ).fetchone()
        for text in catalogue.captions_of(image) or [label]:
            yield name, text, *rest, *[how] * bool(picked)
