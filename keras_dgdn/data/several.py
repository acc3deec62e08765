"""Several folders of images, each with a table or without, read as one catalogue."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn.data import names, npz
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import CHOSEN
from keras_dgdn.data.source import Source, as_path
from keras_dgdn.data.tables import Columns
from keras_dgdn.options import Options

# A later folder holds corrections if the first has at least so many times as many good images.
_CORRECTIONS = 3


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def source_of(images: Any, labels: Any, options: Options) -> Source:
    """Give the source for one folder or a list of them, and likewise for their tables."""
    folders, tables = _listed(images), _listed(labels)
    if not folders:
        raise InputError(f"Expected a folder of images. Found: {images!r}.")
    if len(tables) > len(folders):
        raise InputError(
            f"Expected at most one --labels for each folder. "
            f"Found {len(tables)} for {len(folders)}."
        )
    first = Source.of(folders[0], next(filter(None, tables), None), options)
    if len(folders) == 1:
        return first
    if first.columns.numbers or first.columns.masks:
        raise InputError(
            "Expected one folder of images with --masks or --number-column. Found several."
        )
    paths = tuple(as_path(each, "images") for each in folders)
    return Several(
        **vars(first),
        folders=paths,
        tables=tuple(None if each is None else as_path(each, "labels") for each in tables),
    )


def _label_all(catalogue: Catalogue, label: str) -> None:
    catalogue.db.execute("UPDATE images SET label = ?", (label,))
    catalogue.class_names = catalogue.number_classes(None)
    catalogue.notes.add("folders", f"All the images in {catalogue.source} count as {label!r}.")


def _name_plain_folders(parts: list[Catalogue], plain: list[Catalogue]) -> None:
    """A folder without labels is a class if its name says so, or if only faults are labeled."""

    def classes() -> set[str]:
        return {names.key(name) for part in parts for name in part.class_names}

    known = classes() | set(names.NORMAL)
    by_name = not classes() and any(names.key(part.root) in known for part in plain)
    for part in plain:
        if by_name or names.key(part.root) in known | set(names.FAULTY):
            _label_all(part, part.root)
    rest = [part for part in plain if not part.class_names]
    if rest and classes() and classes() <= set(names.FAULTY):
        for part in rest:
            _label_all(part, names.NORMAL[0])
    elif rest and len(classes()) == 1 and classes().isdisjoint(names.NORMAL):
        raise InputError(
            f"Expected labels of two classes. Found only {classes().pop()!r}, and none in "
            f"{rest[0].source}. If its images are good ones, put them in a folder named good."
        )


def _good_rows(catalogue: Catalogue) -> str:
    numbers = (str(i) for i, n in enumerate(catalogue.class_names) if names.key(n) in names.NORMAL)
    return f"split = 'train' AND class IN ({', '.join(numbers)})"


def _mark_corrections(first: Catalogue, later: Catalogue) -> None:
    """False alarms are the most unusual good images, so they would be taken for strays."""
    usual, count = (
        each.one(f"SELECT count(*) FROM images WHERE {_good_rows(each)}") for each in (first, later)
    )
    if 0 < _CORRECTIONS * count <= usual:
        update = f"UPDATE images SET picked = coalesce(picked, ?) WHERE {_good_rows(later)}"
        later.db.execute(update, CHOSEN[:1])
        later.notes.add(
            "folders",
            f"The {count:,} good images in {later.source} are taken as corrections. The model "
            "learns to pass them, and they count in no score or threshold.",
        )


def _absorb(whole: Catalogue, part: Catalogue) -> None:
    """The part's images are named after their folder, in a way that no other image's name is."""
    prefixes = (f"{part.root}{f' ({n})' * (n > 1)}/" for n in itertools.count(1))
    taken = "SELECT count(*) FROM images WHERE substr(name, 1, length(?1)) = ?1"
    prefix = next(each for each in prefixes if not whole.one(taken, each))
    columns = "path, split, label, origin, grp, picked"
    rows = part.db.execute(f"SELECT ? || name, {columns} FROM images ORDER BY id", (prefix,))
    whole.db.executemany(f"INSERT INTO images (name, {columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    whole.notes.extend(part.notes)
    whole.problems.extend(part.problems)
    whole.ignored += part.ignored


@dataclasses.dataclass(frozen=True)
class Several(Source):
    """Its `images` are the first of the `folders`, and its `labels` the first of any `tables`."""

    folders: tuple[Path, ...] = ()
    tables: tuple[Path | None, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return list(self.folders)

    @property
    def label_tables(self) -> list[Path]:
        return list(filter(None, self.tables))

    def _read(self, folder: Path, table: Path | None) -> Catalogue:
        """The flags for a table's columns do not apply to a folder that has none."""
        plain = Columns(multi_label=self.columns.multi_label, from_names=self.columns.from_names)
        plain = plain._replace(group="") if self.columns.group == "" else plain
        columns = plain if self.labels and not table else self.columns
        columns = columns._replace(from_names=False) if table else columns
        return Catalogue(folder, table, columns, None, self.exclude)

    def _owner(self, table: Path, folders: list[Path]) -> Path:
        """The folder in which most of a table's rows find an image, or the nearest such folder."""
        found, errors = [], []
        for folder in folders:
            try:
                rows = self._read(folder, table).one("SELECT count(origin) FROM images")
            except InputError as error:
                errors.append(error)
            else:
                shared = set(table.resolve().parents) & set((folder / "_").resolve().parents)
                found.append((rows, len(shared), folder))
        if not found:
            raise errors[0]
        best, *others = sorted(found, reverse=True)
        if others and others[0][:2] == best[:2]:
            raise InputError(
                f"Expected {table} to belong to one folder. Found that its rows name images in "
                f"both {others[0][2]} and {best[2]}. Move it into the folder that it describes."
            )
        return best[2]

    def _paired(self) -> dict[Path, Path | None]:
        if len(self.tables) == len(self.folders):
            return dict(zip(self.folders, self.tables, strict=True))
        found: dict[Path, Path | None] = dict.fromkeys(self.folders)
        for table in self.label_tables:
            found[self._owner(table, [each for each in found if not found[each]])] = table
        return found

    def catalogue(self) -> Catalogue:
        for one, other in itertools.permutations(self.folders, 2):
            if one.resolve().is_relative_to(other.resolve()):
                raise InputError(f"Expected separate folders. Found that {other} holds {one}.")
        if arrays := [each for each in self.folders if npz.is_npz(each)]:
            raise InputError(f"Expected folders where several are given. Found {arrays[0]}.")
        tables = {} if self.captions else self._paired()
        parts = [self._read(*pair) for pair in tables.items()]
        if self.captions or any(part.has_captions for part in parts):
            raise InputError("Expected one folder of images with captions. Found several.")
        first, *later = parts
        if not first.multi_label:
            plain = [part for part in parts if not (part.class_names or tables[part.source])]
            _name_plain_folders(parts, plain)
            for part in later:
                _mark_corrections(first, part)
        for part in later:
            _absorb(first, part)
        first.class_names = first.number_classes(None)
        return first
