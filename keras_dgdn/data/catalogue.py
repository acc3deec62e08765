"""Which images were given, with their labels or captions, groups and splits.

The catalogue is a temporary SQLite database, so that memory does not grow with the images.
"""

import collections
import os
import sqlite3
import unicodedata
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, files
from keras_dgdn.data import caption_files, joining, names, npz, tables
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.images import MAX_CLASSES

_UNLABELED_FOLDERS = ("unlabeled", "unlabelled")
_SCHEMA = """
CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    name,            -- how tables and messages refer to it
    path,            -- the file, as bytes
    slot,            -- where its pixels are: its id for the cache, or its row in an .npz file
    split DEFAULT 'train',
    label, origin,   -- as typed, and the table's row that gave it
    class DEFAULT -1, -- with captions, 0 for an image that has any
    grp,
    fair DEFAULT 1,  -- 0 where a model chose the image, so that its label would bias an estimate
    height, width, channels, full_scale, frames, digest, low, high,
    unit             -- images of one unit stay on one side of a split
);
CREATE INDEX by_name ON images (name);
CREATE TABLE captions (image, text);
CREATE INDEX by_image ON captions (image);
"""


class Catalogue:
    """The images of a folder or an `.npz` file. No pixels of a folder are read here.

    Attributes:
        problems: What is wrong with the data, short of an error.
        notes: Choices that reading made.
        ignored: How many of the folder's files are not images.
        has_captions: Whether captions were read, in place of labels.
    """

    def __init__(
        self,
        source: Path,
        labels: Path | None,
        columns: tables.Columns,
        captions: Path | None = None,
    ) -> None:
        if labels and captions:
            raise InputError("Expected labels or captions. Found both.")
        self.source, self.problems, self.notes = source, Findings(), Findings()
        self.db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self.db.close)
        self.db.executescript(_SCHEMA)
        self.ignored, self.archive = 0, npz.Archive(source) if npz.is_npz(source) else None
        metadata = self._list_arrays(self.archive) if self.archive else self._list_files()
        remarks = Findings()
        found = [("", labels)] if labels else []
        found = found or ([] if captions else self._with_labels(metadata, columns, remarks))
        if not self.archive:
            self._read_places(classes=not (found or captions))
        if not (self.archive or found or captions) and self._prefers_captions(columns):
            captions = source
            self._read_places(classes=False)
        self.has_captions = bool(captions)
        if captions:
            self._read_captions(captions, columns)
            return
        for line in remarks.lines():
            self.notes.add("tables", line)
        if found:
            self.db.execute("UPDATE images SET label = NULL")
            rows = ((at, tables.read_rows(path, columns, self.notes)) for at, path in found)
            joining.join(self.db, rows, self.problems)
            self._note_class_folders()
        elif any(columns):
            raise InputError(
                "Expected --labels or --captions with the name of a column. Found no table."
            )
        given = self.archive.class_names if self.archive and not found else None
        self.class_names = self.number_classes(given)

    def one(self, query: str, *values: Any) -> Any:
        """The single value that a query gives."""
        return self.db.execute(query, values).fetchone()[0]

    def _list_arrays(self, archive: npz.Archive) -> list[tuple[str, Path]]:
        self.db.executemany(
            "INSERT INTO images (name, split, label, slot) VALUES (?, ?, ?, ?)",
            ((*entry, slot) for slot, entry in enumerate(archive.entries())),
        )
        return []

    def _list_files(self) -> list[tuple[str, Path]]:
        """Fill the catalogue, and return each Hugging Face metadata file with its folder."""
        if not self.source.is_dir():
            found = "a file" if self.source.exists() else "nothing there"
            raise InputError(
                f"Expected a folder of images or an .npz file at {self.source}. Found {found}."
            )

        def ignore(junk: str) -> None:
            inside = (len(held) for _, _, held in os.walk(junk))
            self.ignored += sum(inside) if os.path.isdir(junk) else 1

        root, metadata = os.path.join(os.path.abspath(self.source), ""), []
        for path in files.walk(root, ignore):
            name = os.fsencode(path[len(root) :]).decode(errors="backslashreplace")
            name = unicodedata.normalize("NFC", name).replace(os.sep, "/")
            if files.is_image(path):
                insert = "INSERT INTO images (name, path) VALUES (?, ?)"
                self.db.execute(insert, (name, os.fsencode(path)))
                continue
            self.ignored += 1
            folder, _, base = name.rpartition("/")
            if base.lower() in tables.METADATA:
                metadata.append((folder, self.source / path[len(root) :]))
        if not self.one("SELECT count(*) FROM images"):
            raise InputError(f"Expected images in the folder {self.source}. Found none.")
        return sorted(metadata)

    def _prefers_captions(self, columns: tables.Columns) -> bool:
        """Whether the folder holds captions, and no folders that are classes."""
        paths = (path for (path,) in self.db.execute("SELECT path FROM images"))
        if not caption_files.holds_captions(self.source, columns, paths):
            return False
        typed = self.db.execute("SELECT DISTINCT label FROM images WHERE label NOT NULL")
        if len({names.key(label) for (label,) in typed} - names.SPLITS.keys()) < 2:
            return True
        advice = f"For the captions in them instead, pass --captions {self.source}."
        self.notes.add("tables", f"The folders are taken as classes. {advice}")
        return False

    def _read_captions(self, path: Path, columns: tables.Columns) -> None:
        if columns.label:
            raise InputError("Expected --caption-column with captions. Found --label-column.")
        self.db.execute("UPDATE images SET label = NULL")
        joining.join(self.db, caption_files.read(path, columns, self.notes), self.problems, True)
        self.db.execute("UPDATE images SET class = 0 WHERE id IN (SELECT image FROM captions)")
        self.class_names = []

    def captions_of(self, image: int) -> list[str]:
        """An image's captions, in the order of their rows."""
        query = "SELECT text FROM captions WHERE image = ? ORDER BY rowid"
        return [text for (text,) in self.db.execute(query, (int(image),))]

    def _with_labels(
        self, metadata: list[tuple[str, Path]], columns: tables.Columns, notes: Findings
    ) -> list[tuple[str, Path]]:
        """Those metadata files that hold labels. Others hold captions or the like."""
        found = []
        for folder, path in metadata:
            try:
                next(tables.read_rows(path, columns, Findings()), None)
            except tables.NoHeaderError as error:
                notes.add("tables", f"Not used. {error}")
            else:
                notes.add("tables", f"The labels come from {path}.")
                found.append((folder, path))
        return found

    def _folders(self) -> Iterator[tuple[int, list[str]]]:
        for image, name in self.db.execute("SELECT id, name FROM images ORDER BY id"):
            yield image, name.split("/")[:-1]

    def _read_places(self, classes: bool) -> None:
        """Take each image's split, and with `classes` its label, from the folders above it."""
        # Beside "bus" and "car", a "train" full of images is a class. A split holds folders.
        has_splits = not classes or any(
            len(parts) > 1 and names.key(parts[0]) in names.SPLITS for _, parts in self._folders()
        )
        for image, parts in self._folders():
            split = names.SPLITS.get(names.key(parts[0])) if has_splits and parts else None
            top = parts[bool(split) :][:1] if classes else []
            label = next((name for name in top if names.key(name) not in _UNLABELED_FOLDERS), None)
            update = "UPDATE images SET split = ?, label = ? WHERE id = ?"
            self.db.execute(update, (split or "train", label, image))

    def _note_class_folders(self) -> None:
        """With a table, folders give no labels. Say so where they look as if they should."""
        typed = self.db.execute("SELECT DISTINCT label FROM images WHERE label NOT NULL")
        classes = {names.key(label) for (label,) in typed}
        rest = self.db.execute("SELECT name FROM images WHERE origin IS NULL")
        count = sum(any(names.key(p) in classes for p in name.split("/")[:-1]) for (name,) in rest)
        if count:
            self.notes.add(
                "tables",
                f"{count:,} images in folders named like classes have no row in the table, and "
                "are unlabeled.",
            )

    def number_classes(self, given: list[str] | None = None) -> list[str]:
        """Set each image's class number, and return the names: `given`, or those in use."""
        typed = "SELECT label, count(*) FROM images WHERE label NOT NULL GROUP BY label"
        spellings: dict[str, collections.Counter[str]] = collections.defaultdict(
            collections.Counter
        )
        for label, count in self.db.execute(typed):
            spellings[label if given else names.key(label)][label] = count
            if len(spellings) > MAX_CLASSES:
                raise InputError(
                    f"Expected at most {MAX_CLASSES:,} classes. Found more, such as {label!r}. Is "
                    "the label column the right one?"
                )
        chosen = {key: names.tidy(seen.most_common(1)[0][0]) for key, seen in spellings.items()}
        ordered = given or sorted(chosen.values(), key=names.class_order)
        places = {name: number for number, name in enumerate(ordered)}
        numbers: dict[str, int] = {}
        for key, seen in spellings.items():
            numbers |= dict.fromkeys(seen, places[key if given else chosen[key]])
            if len(seen) > 1:
                self.notes.add("classes", f"{sorted(seen)} are one class, {chosen[key]!r}.")
        for group in names.look_alikes(ordered):
            self.notes.add("classes", f"{group} look alike, but are separate classes.")
        if "-1" in places:
            self.notes.add("classes", "'-1' is a class. For no label, leave the cell empty.")
        self.db.create_function("number", 1, numbers.get)
        self.db.execute("UPDATE images SET class = number(label) WHERE label NOT NULL")
        return ordered
