"""Labelling a folder: what to show next, and what each of a person's answers does to the table."""

import os
import shlex
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dgdn_runtime import InputError
from keras_dgdn.choosing import describing, picking
from keras_dgdn.choosing.chooser import Pool, lot
from keras_dgdn.data import names, reading, tags
from keras_dgdn.data.images import AT_RANDOM, ImageSet
from keras_dgdn.data.label_table import Entry
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.source import Source
from keras_dgdn.labelling import book
from keras_dgdn.labelling.model import LabelModel
from keras_dgdn.learners import approach
from keras_dgdn.options import Options

_LONGEST_NAME = 100
# The first image waits this long for features, and is drawn at random if there are none by then.
_PATIENCE_SECONDS = 4


class Change(NamedTuple):
    """A new entry for an image. It is refused unless the image's label still is what it `was`."""

    name: str
    label: str
    picked: str
    was: str


class Session:
    """Several threads may call it. Features are computed on one of its own, from `start` on.

    Attributes:
        names: The training images, in a random order that is always the same.
        activity: What that thread is doing, or why it stopped. It is empty once all is done.
    """

    def __init__(
        self, source: Source, backbone: Any, size: int | None, say: Callable[[str], None]
    ) -> None:
        self.source, self._asked = book.writable(source, say), backbone
        self.multi_label = source.columns.multi_label
        self.catalogue = book.readable(self.source).catalogue()
        self._backbone = approach.backbone_for(
            self.catalogue, Options(backbone=backbone, size=size)
        )
        self._resizing = Resizing(size, backbone=self._backbone is not None)
        query = "SELECT name FROM images WHERE split = 'train'"
        self.names = sorted((n for (n,) in self.catalogue.db.execute(query)), key=lot)
        self.book = book.LabelBook(self.source, self.catalogue)
        self.lock, self._ready = threading.RLock(), threading.Event()
        self.activity, self.skipped = "Reading the images.", set[str]()
        self.data: ImageSet | None = None
        self.described: describing.Instalment | None = None
        self._images: Pool | None = None
        self._model: LabelModel | None = None
        self._added: list[str] = []
        self._counted: tuple[Any, dict[str, int]] = None, {}
        self.classes()

    def start(self) -> None:
        """Compute the features in the background."""
        threading.Thread(target=self.describe, daemon=True).start()

    def describe(self) -> None:
        """Compute the features, and let the model have each instalment."""
        try:
            with self.lock:
                catalogue = book.readable(self.source).catalogue()
            self.data = data = reading.prepare(catalogue, self._resizing, validation=0)
            files, units = list(data.train.files), data.train.files.grouping().units
            rows = {name: row for row, name in enumerate(files)}
            self.skipped |= set(self.names) - rows.keys()  # These cannot be read.

            def labeled() -> list[int]:
                known = self._counted[0].items()
                return [rows[name] for name, entry in known if entry.label and name in rows]

            for found in describing.describe(data, self._backbone, labeled):
                own = [files[row] for row in found.rows]
                self.described, self._images = found, Pool(own, units[found.rows], found.space)
                waiting = self._backbone is not None and not found.on_backbone
                self.activity = f"Features are ready for {len(own):,} of {len(files):,} images."
                self.activity = "Loading the backbone." if waiting else self.activity
                self._ready.set()
            self.activity = ""
        except (InputError, OSError, MemoryError) as error:
            self.activity = f"The features could not be finished, so guesses may be poor. {error}"
        finally:
            self._ready.set()

    def parts(self, label: str) -> list[str]:
        """The classes that a label names."""
        return tags.split(label) if self.multi_label else [label] * bool(label)

    def classes(self) -> dict[str, int]:
        """Each class with its number of labels. Their order stays, so that their keys do."""
        with self.lock:
            entries, counts = self.book.entries(), dict.fromkeys(self._added, 0)
            if entries is not self._counted[0] or list(self._counted[1]) != self._added:
                spelled = {names.class_key(name): name for name in counts}
                for part in (
                    part for entry in entries.values() for part in self.parts(entry.label)
                ):
                    name = names.tidy(part.removesuffix(tags.UNKNOWN))
                    name = spelled.setdefault(names.class_key(name), name)
                    counts[name] = counts.get(name, 0) + (not part.endswith(tags.UNKNOWN))
                self._added, self._counted = list(counts), (entries, counts)
            return self._counted[1]

    def model(self) -> LabelModel | None:
        """The model for the table as it is now, once there are features."""
        self._ready.wait(_PATIENCE_SECONDS)
        self._ready.set()
        with self.lock:
            classes, old, images = list(self.classes()), self._model, self._images
            entries = self._counted[0]
            same = (
                old and old.images is images and old.entries is entries and old.classes == classes
            )
            if images and not same:
                self._model = LabelModel(images, entries, classes, self.multi_label)
            return self._model

    def next_image(self) -> tuple[str, str] | None:
        """The image to label now, and the reason for it."""
        model = self.model()
        with self.lock:
            entries = self.book.entries()
            turn = sum(bool(entry.label) for entry in entries.values())
            chooses = model and not picking.is_random_turn(turn)
            if model and chooses and (found := next(model.queue(self.skipped, turn), None)):
                return found
            free = (
                n for n in self.names if n not in self.skipped and not entries.get(n, Entry()).label
            )
            return next(((name, AT_RANDOM) for name in free), None)

    def class_named(self, typed: str) -> str:
        """The class that a person means by this name. A new one is added."""
        name = names.tidy(typed)
        reserved = names.is_missing(name) or name == tags.NONE or name.endswith(tags.UNKNOWN)
        unfit = reserved or tags.listed(name) is not None or not name.isprintable()
        if unfit or not 0 < len(name) <= _LONGEST_NAME:
            raise InputError(
                f"Expected a class's name, of up to {_LONGEST_NAME} characters. Found "
                f"{name[:40]!r}, which a table could not hold as one."
            )
        with self.lock:
            spelled = {names.class_key(each): each for each in self.classes()}
            if names.class_key(name) not in spelled:
                self._added = [*self._added, name]
            return spelled.get(names.class_key(name), name)

    def cell(self, classes: Sequence[str]) -> str:
        """The label that gives an image these classes."""
        if not (self.multi_label or len(classes) == 1):
            raise InputError("Expected one class for an image. For several, pass --multi-label.")
        return (tags.spell if self.multi_label else "".join)(list(map(self.class_named, classes)))

    def _passed_over(self, entries: dict[str, Entry], name: str) -> dict[str, Entry]:
        """The random draw counts the labeled images that it passes, so as to favour none."""
        earlier = ((n, entries.get(n, Entry())) for n in self.names[: self.names.index(name)])
        return {
            n: e._replace(picked=AT_RANDOM) for n, e in earlier if e.label and e.picked != AT_RANDOM
        }

    def apply(self, changes: Sequence[Change]) -> list[Change]:
        """Write the changes to the table, all or none, and return those that would undo them."""
        undoing: list[Change] = []

        def decide(entries: dict[str, Entry]) -> dict[str, Entry]:
            new: dict[str, Entry] = {}
            for name, label, picked, was in changes:
                now = entries.get(name, Entry())
                if now.label not in (was, label):
                    raise InputError(
                        f"{name} was meanwhile labeled {now.label or 'as nothing'!r} elsewhere, so "
                        "nothing was changed."
                    )
                if picked == AT_RANDOM and not now.label:
                    new |= self._passed_over(entries, name)
                new[name] = Entry(label, picked)
            before = ((name, entries.get(name, Entry())) for name in new)
            undoing[:] = [Change(name, *entry, new[name].label) for name, entry in before]
            return new

        with self.lock:
            self.book.change(decide)
            self.classes()
        return undoing

    def rename(self, old: str, typed: str) -> list[Change]:
        """Give a class another name in every row. The name of another class merges the two."""
        with self.lock:
            if old not in self.classes():
                raise InputError(f"Expected the name of a class. Found: {old!r:.60}.")
            before, new, changes = self._added, self.class_named(typed), []
            new = names.tidy(typed) if new == old else new  # Only its case changes.
            for name, (label, picked) in self.book.entries().items():
                renamed = [
                    new + tags.UNKNOWN * part.endswith(tags.UNKNOWN)
                    if names.class_key(part.removesuffix(tags.UNKNOWN)) == names.class_key(old)
                    else part
                    for part in self.parts(label)
                ]
                if renamed != self.parts(label):
                    cell = tags.spell(renamed) if self.multi_label else new
                    changes.append(Change(name, cell, picked, label))
            undoing = self.apply(changes)
            merged = new in before and new != old
            self._added = [
                new if name == old else name for name in before if not (merged and name == old)
            ]
            return undoing

    def command(self) -> str:
        """The command that trains on the table."""
        source, columns = self.source, self.source.columns
        words = [
            "dgdn",
            "train",
            os.fspath(source.images),
            "--labels",
            os.fspath(source.labels or ""),
        ]
        flags = {f"{role}-column": getattr(columns, role) for role in ("file", "label", "group")}
        flags |= {"encoding": columns.encoding, "size": self._resizing.size}
        flags["backbone"] = self._asked if isinstance(self._asked, str | os.PathLike) else None
        patterns = [source.exclude] if isinstance(source.exclude, str) else source.exclude or []
        for flag, value in [*flags.items(), *(("exclude", each) for each in patterns)]:
            words += [] if value is None else [f"--{flag}", str(value)]
        return shlex.join([*words, *["--multi-label"] * self.multi_label, "--out", "run"])
