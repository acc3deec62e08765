"""Joining a table's rows to images, by name."""

import json
import posixpath
import re
import sqlite3
import unicodedata
import urllib.parse
from collections.abc import Callable, Iterable, Iterator

from dgdn_runtime import InputError
from keras_dgdn.data import names, tags
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.tables import Row
from keras_dgdn.text import words

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")


def _parts(path: str) -> list[str]:
    """A path's parts from its last to its first, as keys."""
    return [names.key(part) for part in reversed(re.split(r"[/\\]", path)) if part not in ("", ".")]


def _as_uploaded(name: str) -> str:
    """A file's name as Label Studio stores it."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


class _Finder:
    """Finds the image whose path ends most like a table's name for it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        db.executescript(
            """DROP TABLE IF EXISTS endings; DROP TABLE IF EXISTS folders;
            CREATE TABLE endings (form, ending, id, PRIMARY KEY (form, ending, id));
            CREATE TABLE folders (name PRIMARY KEY);"""
        )
        for image, name in db.execute("SELECT id, name FROM images"):
            base, *folders = _parts(name) or [name]
            forms = enumerate((base, posixpath.splitext(base)[0], _as_uploaded(base)))
            endings = [(i, "/".join([form, *folders, ""]), image) for i, form in forms]
            db.executemany("INSERT INTO endings VALUES (?, ?, ?)", endings)
            db.executemany("INSERT OR IGNORE INTO folders VALUES (?)", zip(folders))

    def _ending(self, form: int, parts: list[str]) -> list[int]:
        """Up to two images that share the longest ending with `parts`."""
        for count in range(len(parts), 0, -1):
            start = "/".join(parts[:count])
            found = self.db.execute(
                "SELECT id, ending FROM endings WHERE form = ? AND ending >= ? AND ending < ? "
                "LIMIT 2",
                (form, start + "/", start + "0"),  # "0" follows "/".
            ).fetchall()
            if not found:
                continue
            # "train/a.png" is not "test/a.png" where both folders exist.
            known = "SELECT 1 FROM folders WHERE name = ?"
            if count < len(parts) and self.db.execute(known, (parts[count],)).fetchone():
                return [image for image, ending in found if ending == start + "/"]
            return [image for image, _ in found]
        return []

    def _spellings(self, file: str) -> Iterator[tuple[int, list[str]]]:
        parts = _parts(file)
        yield from ((0, parts), (1, parts))
        # Label Studio writes addresses, and puts eight digits before an uploaded file's name.
        address = file.partition("?d=")[2] or file.partition("?")[0]
        if parts := _parts(urllib.parse.unquote(address)):
            yield 0, parts
            if _UPLOAD_PREFIX.match(parts[0]):
                yield from ((form, [parts[0][9:]]) for form in (0, 2))

    def find(self, file: str, folder: str) -> list[int]:
        """No image, the one, or two of several that `file` could mean."""
        path = posixpath.normpath(posixpath.join(folder, file.replace("\\", "/")))
        exact = "SELECT id FROM images WHERE name = ? LIMIT 2"
        if found := self.db.execute(exact, (unicodedata.normalize("NFC", path),)).fetchall():
            return [image for (image,) in found]
        matches = (self._ending(*spelling) for spelling in self._spellings(path))
        return next(filter(None, matches), [])


def _settle(db: sqlite3.Connection, image: int, row: Row, several: bool) -> None:
    """Store the row's label and group. Only `several` labels may add to an earlier row's."""
    name, label, group, origin = db.execute(
        "SELECT name, label, grp, origin FROM images WHERE id = ?", (image,)
    ).fetchone()
    given = row.label or ""
    if several and label and given:
        label = given = tags.spell(tags.split(label) + tags.split(given))
    for kind, old, new in (("label", label, given), ("group", group, row.group)):
        if old and names.tidy(new) and names.class_key(old) != names.class_key(new):
            raise InputError(
                f"Expected one {kind} for the image {name}. Found two: {old!r} in {origin}, and "
                f"{new!r} in {row.where}."
                + " If an image can have several, pass --multi-label."
                * (kind == "label")
            )
    db.execute(
        "UPDATE images SET label = ?, grp = ?, origin = ?, split = coalesce(?, split), "
        "picked = coalesce(?, picked) WHERE id = ?",
        (
            label or (given if names.tidy(given) else None),
            group or names.key(row.group) or None,
            origin if label else row.where,
            names.SPLITS.get(names.key(row.split)),
            row.picked or None,
            image,
        ),
    )
    if row.shapes is not None:
        db.execute("INSERT INTO shapes VALUES (?, ?)", (image, json.dumps(row.shapes)))


def _add_caption(db: sqlite3.Connection, image: int, row: Row, problems: Findings) -> None:
    if row.label is None:
        return
    if fault := words.fault(row.label):
        message = f"Skipped the caption of {row.file!r} in {row.where}, which {fault}."
        problems.add("unusable captions", message)
    else:
        text = row.label.strip().encode(errors="replace").decode()
        db.execute("INSERT INTO captions VALUES (?, ?)", (image, text))


def matches(
    db: sqlite3.Connection, root: str, rows: Iterable[tuple[str, Row]]
) -> Iterator[tuple[Row, list[int]]]:
    """Each row with the images that it may mean. Its name starts in the folder that it comes with.

    `plate2/b.png` may mean `plate1/b.png`, as after a folder was renamed, but not if other rows
    call that folder by its right name. So such rows come last. `root` is the images' own folder.
    """
    finder, named, doubtful = _Finder(db), set[str](), []

    def disagreement(path: str, image: int) -> str | None:
        (name,) = db.execute("SELECT name FROM images WHERE id = ?", (image,)).fetchone()
        for typed, real in zip(_parts(path)[1:], _parts(f"{root}/{name}")[1:], strict=False):
            if typed != real:
                return real
            named.add(real)
        return None

    for folder, row in rows:
        found = finder.find(row.file, folder) if row.file else []
        folders = [disagreement(f"{folder}/{row.file}", image) for image in found]
        if any(folders):
            doubtful.append((row, found, folders))
        else:
            yield row, found
    for row, found, folders in doubtful:
        yield row, [] if named.intersection(folders) else found


def join(
    db: sqlite3.Connection,
    matched: Iterable[tuple[Row, list[int]]],
    problems: Findings,
    left_out: Callable[[str], bool],
    captions: bool = False,
    several: bool = False,
) -> None:
    """Label or caption the images. A row may lack its image if that file was `left_out`."""
    joined, example = 0, "no rows"
    for row, found in matched:
        if len(found) > 1:
            both = db.execute("SELECT name FROM images WHERE id IN (?, ?)", found).fetchall()
            raise InputError(
                f"Expected {row.file!r} in {row.where} to name one image. Found two possible "
                f"matches: {both[0][0]} and {both[1][0]}. Give its folder and extension."
            )
        if not found and re.search(r"[\r\n]", row.file):
            raise InputError(f"Expected names on one line in {row.where}. Is a quote left open?")
        if not found:
            example = f"{row.file!r} in {row.where}"
            if not left_out(row.file):
                problems.add("rows with no image", f"No image matches {example}.")
            continue
        if row.split and names.key(row.split) not in names.SPLITS:
            problems.add(
                "rows with an unknown split",
                f"The split {row.split!r} in {row.where} is not train, val or test: ignored.",
            )
        if captions:
            _add_caption(db, found[0], row, problems)
        _settle(db, found[0], row._replace(label=None) if captions else row, several)
        joined += 1
    if not joined:
        (name,) = db.execute("SELECT min(name) FROM images").fetchone()
        raise InputError(f"Expected rows that name images, such as {name!r}. Found {example}.")
