"""Telling which tool wrote a file or a folder, and reading it as rows of labels."""

import contextlib
import functools
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dgdn_runtime import InputError, files
from keras_dgdn.data import listing, names, pairing, tags
from keras_dgdn.data.exports import coco, cvat, fiftyone, labelme, voc, yolo
from keras_dgdn.data.exports.annotated import Annotated, Texts, parsed, understanding
from keras_dgdn.data.tables import Row

# These tools write a file for each image, and those one for many.
_FOR_EACH, _FOR_MANY = {".xml": voc, ".json": labelme}, (coco, cvat, fiftyone)
SUFFIXES = (".txt", ".xml", ".json", ".names", ".labels", *yolo.SETTINGS)
# A folder's kind is told by so many files of each extension.
_LOOKED_AT = 200
# A damaged file with one of these was meant as an export, and is not passed over.
_TELLTALE = re.compile(r'"(image_id|file_name|imagePath|shapes|filepath)"|<annotation')


class NoExportError(InputError):
    """A path holds no annotations of any known tool."""


class Export(NamedTuple):
    """The annotations of one tool. Each comes after the folder that its image's name starts in."""

    tool: str
    read: Callable[[], Iterator[tuple[str, Annotated]]]


def _content(path: Path, texts: Texts) -> Any:
    """A file's JSON or XML, or None if it is neither and has nothing to do with an export."""
    text = ""
    try:
        return parsed(text := texts(path), path)
    except InputError:
        if _TELLTALE.search(text) and not re.search(r"}\s*\n\s*{", text[:100_000]):
            raise
        return None


def _annotations(reader: Any, path: Path, content: Any) -> Iterator[Annotated]:
    with understanding(f"{reader.TOOL}'s annotations", path):
        if not reader.fits(content):
            raise ValueError("it is another kind of file")
        yield from reader.read(path, content)


class _Folder:
    """The files that may be annotations, each under its name below the folder."""

    def __init__(self, db: sqlite3.Connection, others: dict[str, Path], texts: Texts) -> None:
        self._others, self._texts, self._pairing = others, texts, pairing.Pairing(db)
        self._paired = {name for name in others if self._pairing.candidates(name)}
        self._rest = [path for name, path in others.items() if name not in self._paired]

    def _named(self, suffix: str, paired: bool) -> list[str]:
        own = (name for name in self._others if name.lower().endswith(suffix))
        return [name for name in own if (name in self._paired) == paired]

    def _for_each(self, suffix: str) -> Iterator[tuple[str, Annotated]]:
        """An image is known by the file's own name, since the name inside is often out of date."""
        reader, texts = _FOR_EACH[suffix], self._texts
        splits = voc.split_lists(self._rest, texts)
        for name in self._named(suffix, True) + self._named(suffix, False):
            path, paired = self._others[name], name in self._paired
            content = parsed(texts(path), path) if paired else _content(path, texts)
            for found in (
                _annotations(reader, path, content) if paired or reader.fits(content) else ()
            ):
                file = self._pairing.image_of(name, found.file) or found.file
                split = splits.get(pairing.stem(file)) or splits.get(pairing.stem(f"{file}."), "")
                yield "", found._replace(file=file, split=split)

    def _yolo(self) -> Iterator[tuple[str, Annotated]]:
        project = yolo.Project(self._rest, self._texts)
        if not project.has_names:
            self._texts.notes.add("classes", "No data.yaml or classes.txt names YOLO's classes.")
        for name in self._named(".txt", True):
            yield "", project.read(self._others[name], self._pairing.image_of(name) or name)
        for name in self._named(".txt", False):
            if yolo.fits(self._lines(name)):
                yield "", Annotated(str(self._others[name]), name)

    def _lines(self, name: str) -> list[str]:
        with contextlib.suppress(InputError):
            return self._texts.lines(self._others[name])
        return []

    def _for_many(
        self, reader: Any, found: list[tuple[str, Any]]
    ) -> Iterator[tuple[str, Annotated]]:
        for name, content in found:
            for each in _annotations(reader, self._others[name], content):
                yield _start(name), each

    def exports(self) -> Iterator[Export]:
        for suffix, reader in _FOR_EACH.items():
            paths = (self._others[name] for name in self._named(suffix, True)[:_LOOKED_AT])
            if any(reader.fits(_content(path, self._texts)) for path in paths):
                yield Export(reader.TOOL, functools.partial(self._for_each, suffix))
        if any(map(yolo.fits, filter(None, map(self._lines, self._named(".txt", True))))):
            yield Export(yolo.TOOL, self._yolo)
        lone = (name for suffix in _FOR_EACH for name in self._named(suffix, False)[:_LOOKED_AT])
        contents = [(name, _content(self._others[name], self._texts)) for name in lone]
        for reader in _FOR_MANY:
            if found := [pair for pair in contents if reader.fits(pair[1])]:
                yield Export(reader.TOOL, functools.partial(self._for_many, reader, found))


def _start(name: str) -> str:
    """The folder in which the names of a file's images start."""
    parts = name.split("/")[:-1]
    return "/".join(parts[:-1] if parts and names.key(parts[-1]) == "annotations" else parts)


def _labels_of(found: Annotated) -> list[str]:
    each = [*found.tags, *(shape.label for shape in found.shapes)]
    return list({names.class_key(label): label for label in each if names.tidy(label)}.values())


def _only(exports: list[Export], where: Path) -> Export | None:
    """A tool may have written the same annotations in several forms."""

    def summary(export: Export) -> set[tuple[str, str]]:
        pairs = ((each.file, label) for _, each in export.read() for label in _labels_of(each))
        return {(pairing.stem(file), names.class_key(label)) for file, label in pairs}

    for other in exports[1:]:
        if summary(other) != summary(exports[0]):
            raise InputError(
                f"Expected one set of annotations in {where}. Found those of {exports[0].tool} and "
                f"of {other.tool}, which differ. Name one with --labels, or leave the other out "
                "with --exclude."
            )
    return exports[0] if exports else None


def among_images(db: sqlite3.Connection, source: Path, texts: Texts) -> Export | None:
    """Find any export among the files that the catalogue has listed beside its images."""
    listed = db.execute("SELECT name, path FROM others ORDER BY name")
    others = {
        name: Path(os.fsdecode(path)) for name, path in listed if name.lower().endswith(SUFFIXES)
    }
    return _only(list(_Folder(db, others, texts).exports()), source) if others else None


def at(path: Path, db: sqlite3.Connection, texts: Texts) -> Export | None:
    """Open the file or the folder that `--labels` names. The result is None for a table."""
    if path.is_file() and path.suffix.lower() in _FOR_EACH:
        is_xml = path.suffix.lower() == ".xml"
        content = parsed(texts(path), path) if is_xml else _content(path, texts)
        for reader in (*_FOR_MANY, *_FOR_EACH.values()):
            if reader.fits(content):
                own = functools.partial(_annotations, reader, path, content)
                return Export(reader.TOOL, lambda own=own: (("", each) for each in own()))  # type: ignore[misc]
        if not is_xml:
            return None
    elif not (path.is_dir() or (path.is_file() and path.suffix.lower() in yolo.SETTINGS)):
        return None
    folder, found = Path(os.path.abspath(path if path.is_dir() else path.parent)), None
    if path.suffix.lower() != ".xml":
        paths = list(map(Path, files.walk(str(folder))))
        # The lists of classes and of splits often lie just above a folder of annotations.
        above = [
            each
            for each in folder.parent.glob("*")
            if each.suffix.lower() in yolo.SETTINGS or yolo.lists_classes(each)
        ]
        paths += [*above, *folder.parent.glob("ImageSets/*/*.txt")] * path.is_dir()
        others = {
            listing.name_below(folder.parent, each): each
            for each in paths
            if each.suffix.lower() in SUFFIXES
        }
        found = _only(list(_Folder(db, others, texts).exports()), path)
    if not found:
        raise NoExportError(
            "Expected a table, or annotations of YOLO, Pascal VOC, COCO, CVAT, LabelMe or FiftyOne "
            f"for these images, at {path}. Found none."
        )
    return found


def rows(export: Export, multi_label: bool) -> Iterator[tuple[str, Row]]:
    """Give each image's row. An image's labels are its tags and its shapes' classes."""
    for folder, found in export.read():
        labels = list(map(names.tidy, _labels_of(found)))
        if len(labels) > 1 and not multi_label:
            raise InputError(
                f"Expected one class for {found.file!r} in {found.where}. Found {labels[:5]}. If "
                "an image can have several labels, pass --multi-label."
            )
        label = tags.spell(labels) if multi_label else "".join(labels) or tags.NONE
        yield folder, Row(found.where, found.file, label, "", found.split, shapes=found.shapes)


def classes_in(export: Export) -> set[str]:
    """Give the keys of all the classes that an export uses."""
    return {names.key(label) for _, found in export.read() for label in _labels_of(found)}
