"""Counting what a catalogue holds, and finding copies and leaks in it."""

from typing import Any

from keras_dgdn.data.catalogue import Catalogue

_SIZES_LISTED = 10
_LEAKS = "leaks between splits"


def _find_copies(catalogue: Catalogue) -> None:
    """Report each image that is a copy of an image earlier by name."""
    rows = catalogue.db.execute(
        """SELECT picture, name, split, class, digest FROM images WHERE picture IN
        (SELECT picture FROM images GROUP BY 1 HAVING count(*) > 1) ORDER BY picture, name"""
    )
    first: Any = (None,)
    for row in rows:
        if row[0] != first[0]:
            first, labeled = row, row
            continue
        (_, name, split, number, _), equal = row, row[4] == first[4]
        if split == first[2] or "unused" in (split, first[2]):  # Otherwise it is a leak.
            verb = "is the same as" if equal else "seems to be a copy of"
            catalogue.problems.add("duplicates", f"Duplicate: {name} {verb} {first[1]}.")
        if labeled[3] < 0:
            labeled = row
        elif number not in (-1, labeled[3]):
            one, other = (catalogue.class_names[n] for n in (labeled[3], number))
            catalogue.problems.add(
                "pictures with two labels",
                f"One picture has two labels: {labeled[1]} is {one!r} and {name} is {other!r}.",
            )


def _report_leaks(catalogue: Catalogue) -> None:
    """Name each leaked image, with an image that it is related to."""
    db = catalogue.db
    if not (count := catalogue.one("SELECT count(*) FROM images WHERE leaked")):
        return
    db.execute("CREATE INDEX IF NOT EXISTS by_unit ON images (unit, split, picture)")
    seen = "SELECT name, split, digest FROM images WHERE unit = ? AND split = ?"
    for name, split, unit, picture, digest, group in db.execute(
        "SELECT name, split, unit, picture, digest, grp FROM images WHERE leaked"
    ):
        kin = db.execute(seen, (unit, "train")).fetchone()
        kin = kin or db.execute(seen, (unit, "val")).fetchone()
        if copy := db.execute(f"{seen} AND picture = ?", (unit, kin[1], picture)).fetchone():
            doubt = "" if copy[2] == digest else ", as it seems"
            message = f"{copy[0]} in {copy[1]} and {name} in {split} are one picture{doubt}"
        else:
            which = f"the group {group!r}" if group else "a group"
            message = f"{which} has images in {kin[1]} and in {split}: {kin[0]} and {name}"
        catalogue.problems.add(_LEAKS, f"Leakage: {message}.")
    held = catalogue.one("SELECT count(*) FROM images WHERE split IN ('val', 'test')")
    catalogue.notes.add(
        "leaks",
        "Validation and test images that are related to an image of another split are left out of "
        f"every score: {count:,} of {held:,}.",
    )


def find_problems(catalogue: Catalogue) -> None:
    """Add to the catalogue's problems and notes. Call it once, when the splits are final."""
    _find_copies(catalogue)
    _report_leaks(catalogue)
    db, problems = catalogue.db, catalogue.problems
    taught = {n for (n,) in db.execute("SELECT DISTINCT class FROM images WHERE split = 'train'")}
    for number, name in enumerate(catalogue.class_names):
        # With one class to train on, the others are there to be flagged.
        if number not in taught and len(taught - {-1}) > 1:
            problems.add("classes without labels", f"No training image has the label {name!r}.")
    if paged := catalogue.one("SELECT count(*) FROM images WHERE frames > 1"):
        catalogue.notes.add(
            "frames", f"Files with several pages or frames give the first: {paged:,}."
        )


def _depth(full_scale: float | None) -> str:
    return "float" if full_scale in (None, 1) else f"{int(full_scale or 0).bit_length()}-bit"


def summarize(catalogue: Catalogue, examples: int) -> dict[str, Any]:
    """The result of `dgdn check`. `files` is `images` + `unreadable` + `ignored`."""
    db, found = catalogue.db, catalogue.problems.counts
    classes = dict(db.execute("SELECT class, count(*) FROM images GROUP BY class"))
    images, unlabeled = sum(classes.values()), classes.get(-1, 0)
    sizes = dict(
        db.execute(
            "SELECT height || '×' || width || '×' || channels, count(*) FROM images "
            f"GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_SIZES_LISTED}"
        )
    )
    if others := images - sum(sizes.values()):
        sizes["other"] = others
    depths = db.execute("SELECT full_scale, count(*) FROM images GROUP BY 1 ORDER BY 2 DESC")
    splits = db.execute("SELECT split, sum(class >= 0), sum(class < 0) FROM images GROUP BY 1")
    return {
        "files": images + found["unreadable files"] + catalogue.ignored,
        "images": images,
        "unreadable": found["unreadable files"],
        "ignored": catalogue.ignored,
        "labeled": images - unlabeled,
        "unlabeled": unlabeled,
        "classes": catalogue.class_counts(),
        "captions": catalogue.one("SELECT count(*) FROM captions JOIN images ON image = id"),
        "splits": {split: {"labeled": a, "unlabeled": b} for split, a, b in splits},
        "sizes": sizes,
        "depths": {_depth(full_scale): count for full_scale, count in depths},
        "rows_without_image": found["rows with no image"],
        "duplicates": found["duplicates"],
        "leaks": found[_LEAKS],
        "notes": catalogue.notes.lines(examples),
        "problems": catalogue.problems.lines(examples),
    }
