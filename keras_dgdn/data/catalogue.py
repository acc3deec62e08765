"""Which images were given, with their labels or captions, groups and splits.

The catalogue is a temporary SQLite database, so that memory does not grow with the images.
"""

import collections
import contextlib
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data import (
    caption_files,
    classes,
    drawn,
    in_names,
    joining,
    label_rows,
    layout,
    levels,
    listing,
    masks,
    names,
    npz,
    tables,
    tags,
)
from keras_dgdn.data.exports import finding
from keras_dgdn.data.exports.annotated import Texts
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.images import FAIR

_SCHEMA = """
CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    name,            -- how tables and messages refer to it
    path,            -- the file, as bytes
    slot,            -- where its pixels are: its id for the cache, or its row in an .npz file
    split DEFAULT 'train',
    label, origin,   -- as typed, and the table's row that gave it
    class DEFAULT -1, -- with captions or several labels, 0 for an image that has any
    grp,
    picked,          -- how it came to be labeled, if the table says so
    height, width, channels, full_scale, frames, digest, low, high, ranges,
    patient, camera, taken,
    picture,         -- copies of one picture share this number
    unit,            -- images of one unit stay on one side of a split
    leaked DEFAULT 0 -- held out, but related to an image that the model saw, and so never scored
);
CREATE INDEX by_name ON images (name);
CREATE TABLE captions (image, text);
CREATE INDEX by_image ON captions (image);
CREATE TABLE shapes (image, drawn); -- a list in JSON, for each annotation of an image
CREATE INDEX by_drawn_on ON shapes (image);
CREATE TABLE others (name, path);   -- the files that are not images
"""


_Tables = list[tuple[str, Path]]  # Each comes after the folder in which its names start.


class Catalogue:
    """The images of a folder or an `.npz` file. No pixels of a folder are read here.

    Attributes:
        problems: What is wrong with the data, short of an error.
        notes: Choices that reading made.
        ignored: How many of the folder's files are not images.
        has_captions: Whether captions were read, in place of labels.
        multi_label: Whether an image may have several labels.
        target: "numbers" or "masks" where the images have those, in place of labels.
        target_names: The name of the number, or that of each class in the masks.
        masks: What reads those masks.
    """

    target = ""
    target_names: Sequence[str] = ()
    masks: Any = None

    def __init__(
        self,
        source: Path,
        labels: Path | None,
        columns: tables.Columns,
        captions: Path | None = None,
        exclude: Any = None,
    ) -> None:
        if labels and captions:
            raise InputError("Expected labels or captions. Found both.")
        self.source, self.problems, self.notes = source, Findings(), Findings()
        self.db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self.db.close)
        self.db.executescript(_SCHEMA)
        self.multi_label, self._excluded = columns.multi_label, listing.Exclusion(exclude)
        self.root = source.resolve().name
        self.wants_groups = columns.group != ""
        self.ignored, self.archive = 0, npz.Archive(source) if npz.is_npz(source) else None
        metadata = self._list_arrays(self.archive) if self.archive else self._list_files()
        if not (self.archive or columns.masks):
            masks.warn_of_files(self.db, self.problems)
        self.has_captions = False
        self._read_targets(labels, captions, metadata, columns)

    def _read_targets(
        self, labels: Path | None, captions: Path | None, metadata: _Tables, columns: tables.Columns
    ) -> None:
        """Take the labels or captions from what was named, or else from what the folder holds."""
        if columns.from_names and (labels or captions or self.archive):
            raise InputError("Expected only a folder of images with --labels-from-names.")
        remarks, given = Findings(), bool(labels or captions or columns.from_names or columns.masks)
        found = (
            [("", labels)]
            if labels
            else []
            if given
            else self._with_labels(metadata, columns, remarks)
        )
        texts = Texts(columns.encoding, remarks)
        plain = not (columns.numbers or columns.masks)
        export = finding.at(labels, self.db, texts) if labels and plain else None
        if not (given or found or self.archive):
            export = self._unless_classes(finding.among_images(self.db, self.source, texts))
        by_folders = not (given or found or export or self.archive)
        if not self.archive:
            self._read_places(by_folders, remarks)
        if by_folders and self._prefers_captions(columns):
            self._read_places(False, remarks)
            captions = self.source
        if captions:
            return self._read_captions(captions, columns)
        refuse_idle(columns.caption, "--caption-column", "without captions")
        refuse_idle(
            columns.encoding and not (found or export or columns.masks),
            "--encoding",
            "without a table",
        )
        named = [role for role in ("file", "label", "group") if getattr(columns, role)]
        if columns.numbers and not found:
            raise InputError(
                "Expected a table of numbers for --number-column. Name it with --labels."
            )
        if named and (export or not found):
            raise InputError(
                f"Expected a table of labels or captions with --{named[0]}-column. Found no table."
            )
        if export:
            remarks.add("tables", f"The labels come from annotations in the form of {export.tool}.")
            self.join((at, [row]) for at, row in finding.rows(export, self.multi_label))
        for line in dict.fromkeys(remarks.lines()):
            self.notes.add("tables", line)
        if found and not export:
            self._read_tables(found, columns)
        elif plain and not (export or self.archive):
            self._read_names(columns.from_names)
        known = self.archive.class_names if self.archive and not found else None
        self.class_names = self.number_classes(known) if plain else []

    def _read_tables(self, found: _Tables, columns: tables.Columns) -> None:
        read, findings = label_rows.read_rows, (self.notes, self.problems)
        self.join((at, read(path, columns, *findings)) for at, path in found)
        self._note_class_folders()
        self._note_chosen()

    def _read_names(self, asked: bool) -> None:
        """Take the labels from the files' names if that was `asked` for, or else suggest it."""
        if asked:
            self.db.create_function("in_name", 1, in_names.label)
            self.db.execute("UPDATE images SET label = in_name(name)")
            if not self.one("SELECT count(label) FROM images"):
                raise InputError(
                    "Expected names such as cat.12.jpg with --labels-from-names. Found names such "
                    f"as {self.one('SELECT min(name) FROM images')}."
                )
        elif len(self._folder_classes()) < 2 and (
            hint := in_names.hint(name for (name,) in self.db.execute("SELECT name FROM images"))
        ):
            self.notes.add("labels", hint)

    def _folder_classes(self) -> set[str]:
        typed = self.db.execute("SELECT DISTINCT label FROM images WHERE label NOT NULL")
        return {names.key(label) for (label,) in typed} - names.SPLITS.keys()

    def _unless_classes(self, export: finding.Export | None) -> finding.Export | None:
        """An export among the images gives way to folders that are plainly classes."""
        if not export or self.multi_label:
            return export
        with contextlib.suppress(InputError):
            self._read_places(True, Findings())
        folders = {name for name in self._folder_classes() if not levels.is_container(name)}
        if len(folders) < 2 or folders.isdisjoint({*finding.classes_in(export), *names.NORMAL}):
            return export
        advice = f"For the annotations of {export.tool} instead, pass --labels {self.source}."
        self.notes.add("tables", f"The folders are taken as classes. {advice}")
        return None

    def one(self, query: str, *values: Any) -> Any:
        """The single value that a query gives."""
        return self.db.execute(query, values).fetchone()[0]

    def _list_arrays(self, archive: npz.Archive) -> _Tables:
        if self._excluded.counts:
            raise InputError("Expected a folder of images with --exclude. Found an .npz file.")
        entries = archive.entries(self.multi_label, self.notes, self.problems)
        self.db.executemany(
            "INSERT INTO images (name, split, label, slot) VALUES (?, ?, ?, ?)",
            ((*entry, slot) for slot, entry in enumerate(entries)),
        )
        return []

    def _list_files(self) -> _Tables:
        """Fill the catalogue, and return each Hugging Face metadata file with its folder."""
        self.ignored, metadata = listing.list_files(
            self.db, self.source, self._excluded, self.notes
        )
        for pattern, count in self._excluded.counts.items():
            self.notes.add("patterns", f"--exclude {pattern!r} leaves out {count:,} files.")
        self.ignored += masks.leave_out_folders(self.db, self.notes)
        return metadata

    def join(self, found: Iterable[tuple[str, Iterable[tables.Row]]]) -> None:
        """Give the images these rows' labels. Some rows' names start in the folder before them."""
        self.db.execute("UPDATE images SET label = NULL")
        rows = ((folder, row) for folder, some in found for row in some)
        matched = joining.matches(self.db, self.root, rows)
        kinds = self.has_captions, self.multi_label
        joining.join(self.db, matched, self.problems, self._excluded, *kinds)

    def _prefers_captions(self, columns: tables.Columns) -> bool:
        """Whether the folder holds captions, and no folders that are classes."""
        paths = (path for (path,) in self.db.execute("SELECT path FROM images"))
        if not caption_files.holds_captions(self.source, columns, paths):
            return False
        if len(self._folder_classes()) < 2:
            return True
        advice = f"For the captions in them instead, pass --captions {self.source}."
        self.notes.add("tables", f"The folders are taken as classes. {advice}")
        return False

    def _read_captions(self, path: Path, columns: tables.Columns) -> None:
        if columns.label:
            raise InputError("Expected --caption-column with captions. Found --label-column.")
        if columns.multi_label:
            raise InputError("Expected labels with --multi-label. Found captions.")
        self.has_captions = True
        self.join(caption_files.read(path, columns, self.notes))
        self.db.execute("UPDATE images SET class = 0 WHERE id IN (SELECT image FROM captions)")
        self.class_names = []

    def captions_of(self, image: int) -> list[str]:
        """An image's captions, in the order of their rows."""
        query = "SELECT text FROM captions WHERE image = ? ORDER BY rowid"
        return [text for (text,) in self.db.execute(query, (int(image),))]

    def shapes_of(self, image: int) -> list[drawn.Drawn] | None:
        """The shapes that a labelling tool has for an image, or None if it has no annotation."""
        found = self.db.execute(
            "SELECT drawn FROM shapes WHERE image = ?", (int(image),)
        ).fetchall()
        return [shape for (text,) in found for shape in drawn.from_json(text)] if found else None

    def _with_labels(self, metadata: _Tables, columns: tables.Columns, notes: Findings) -> _Tables:
        """Those metadata files that hold labels. Others hold captions or the like."""
        found = []
        for folder, path in metadata:
            try:
                next(label_rows.read_rows(path, columns, Findings(), Findings()), None)
            except tables.NoHeaderError as error:
                notes.add("tables", f"Not used. {error}")
            else:
                notes.add("tables", f"The labels come from {path}.")
                found.append((folder, path))
        return found

    def _folders(self) -> Iterator[tuple[int, layout.Folders]]:
        for image, name in self.db.execute("SELECT id, name FROM images ORDER BY id"):
            yield image, tuple(name.split("/")[:-1])

    def _read_places(self, as_classes: bool, notes: Findings) -> None:
        """Take each image's split, and perhaps its label, from the folders above it."""
        places = layout.read((path for _, path in self._folders()), as_classes, notes)
        for image, path in self._folders():
            split, label = places[path]
            label = tags.spell([label]) if label and self.multi_label else label
            update = "UPDATE images SET split = ?, label = ? WHERE id = ?"
            self.db.execute(update, (split, label, image))

    def _note_class_folders(self) -> None:
        """With a table, folders give no labels. Say so where they look as if they should."""
        typed = self.db.execute("SELECT DISTINCT label FROM images WHERE label NOT NULL")
        known = {names.key(label) for (label,) in typed}
        rest = self.db.execute("SELECT name FROM images WHERE origin IS NULL")
        count = sum(any(names.key(p) in known for p in name.split("/")[:-1]) for (name,) in rest)
        if count:
            self.notes.add(
                "tables",
                f"{count:,} images in folders named like classes have no row in the table, and "
                "are unlabeled.",
            )

    def _note_chosen(self) -> None:
        if count := self.one(f"SELECT count(label) FROM images WHERE NOT ({FAIR})"):
            self.notes.add(
                "tables",
                f"A model picked {count:,} of the labeled images. Those can be trained on, but "
                "only the others count in scores and thresholds, which they would bias.",
            )

    def _typed(self) -> Iterator[tuple[str, int]]:
        """Each label as it was typed, and how many images have it."""
        query = "SELECT label, count(*) FROM images WHERE label NOT NULL GROUP BY label"
        for label, count in self.db.execute(query):
            for name in tags.split(label) if self.multi_label else [label]:
                yield name, count

    def number_classes(self, given: list[str] | None) -> list[str]:
        """Set each image's class number, and return the names: `given`, or those in use."""
        typed = self._typed()
        if self.multi_label:
            typed = ((name.removesuffix(tags.UNKNOWN), count) for name, count in typed)
        ordered, numbers = classes.name_classes(typed, given, self.notes)
        self.db.create_function("number", 1, (lambda _: 0) if self.multi_label else numbers.get)
        self.db.execute("UPDATE images SET class = number(label) WHERE label NOT NULL")
        return ordered

    def tags_of(self, ids: Iterable[int]) -> np.ndarray:
        """With several labels: for each of these images, a row of 1, 0 and -1 for unknown."""
        query = "SELECT label FROM images WHERE id = ?"
        return tags.rows([self.one(query, int(image)) for image in ids], self.class_names)

    def class_counts(self) -> dict[str, int]:
        """How many images have each class."""
        counts = collections.Counter[str]()
        if not self.multi_label:
            numbered = dict(self.db.execute("SELECT class, count(*) FROM images GROUP BY class"))
            return {name: numbered.get(i, 0) for i, name in enumerate(self.class_names)}
        for name, count in self._typed():
            counts[names.class_key(name)] += count
        return {name: counts[names.class_key(name)] for name in self.class_names}
