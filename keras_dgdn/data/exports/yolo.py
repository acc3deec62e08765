"""YOLO's text file for one image, and the files that name its classes and splits."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn.data import drawn, names
from keras_dgdn.data.exports.annotated import Annotated, Texts, name, understanding

TOOL = "YOLO"
SETTINGS = (".yaml", ".yml")
_LISTS_OF_CLASSES = ("classes.txt", "labels.txt", "_darknet.labels")
_SHAPE = re.compile(r"\d+(\.0+)?(\s+[-+.,\de]+){4,}", re.I)
_MOST_SETTINGS = 1_000_000
# A shape may reach a little past the image. One that goes farther is in pixels.
_FARTHEST = 1.5


def fits(lines: Sequence[str]) -> bool:
    """Say whether these lines are shapes."""
    return bool(lines) and all(map(_SHAPE.fullmatch, lines[:3]))


def lists_classes(path: Path) -> bool:
    """Say whether a file has a name under which YOLO's tools list the classes."""
    return path.name.lower() in _LISTS_OF_CLASSES or path.suffix.lower() == ".names"


def _settings(path: Path, texts: Texts) -> dict[str, Any]:
    import yaml

    if path.stat().st_size > _MOST_SETTINGS or "names" not in (text := texts(path)):
        return {}
    try:  # This loader makes only text, lists and dicts. A class called `no` stays so.
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"Expected YAML in {path}. Found a fault: {cause:.200}.") from None
    return content if isinstance(content, dict) and "names" in content else {}


def _parts(path: str) -> tuple[str, ...]:
    """The keys of a path's last few parts."""
    return tuple(names.key(part) for part in re.split(r"[/\\]", path) if part.strip("."))[-6:]


class Project:
    """The classes and the splits of an export, from the files that lie among its annotations."""

    def __init__(self, paths: Iterable[Path], texts: Texts) -> None:
        self._texts, self._lists = texts, {path.name: path for path in paths}
        # For each folder that has a list of classes, the name of each number.
        self._classes: dict[Path, dict[int, str]] = {}
        self._splits: dict[tuple[str, ...], str] = {}
        for path in sorted(paths, key=lambda each: each.suffix.lower() in SETTINGS):
            with understanding("the names of YOLO's classes", path):
                if lists_classes(path):
                    self._classes[path.parent] = dict(enumerate(texts.lines(path)))
                elif path.suffix.lower() in SETTINGS and (found := _settings(path, texts)):
                    self._take(path, found)

    def _take(self, path: Path, settings: dict[str, Any]) -> None:
        listed = settings["names"]
        pairs = enumerate(listed) if isinstance(listed, list) else listed.items()
        self._classes[path.parent] = {int(number): name(each) for number, each in pairs}
        for split in ("test", "val", "train"):  # Images that are named twice are trained on.
            given = settings.get(split) or []
            for place in map(name, given if isinstance(given, list) else [given]):
                listing = self._lists.get(re.split(r"[/\\]", place)[-1])
                for each in self._texts.lines(listing) if listing else [place]:
                    parts = _parts(each)
                    for start in range(max(1, len(parts) - 1)):
                        self._splits[parts[start:]] = split

    def _split(self, image: str) -> str:
        """A place may be named from another folder, so its last few parts have to do."""
        parts = _parts(image)
        runs = (parts[a:b] for b in range(len(parts), 0, -1) for a in range(b))
        return next((self._splits[run] for run in runs if run in self._splits), "")

    def _names_for(self, path: Path) -> dict[int, str] | None:
        if nearest := next((each for each in path.parents if each in self._classes), None):
            return self._classes[nearest]
        first, *others = self._classes.values() or [None]
        if any(each != first for each in others):
            raise InputError(f"Expected one list of classes for {path}. Found several that differ.")
        return first

    @property
    def has_names(self) -> bool:
        """Whether any file names the classes."""
        return bool(self._classes)

    def read(self, path: Path, image: str) -> Annotated:
        """Give the annotation of the image with this name."""
        classes, shapes = self._names_for(path), []
        for row, line in enumerate(self._texts(path).splitlines(), start=1):
            if cells := line.replace(",", ".").split():
                with understanding("a class's number and a shape", f"{path}, row {row}"):
                    shapes.append(_shape(cells, classes))
        return Annotated(str(path), image, (), shapes, self._split(image))


def _shape(cells: list[str], classes: dict[int, str] | None) -> drawn.Drawn:
    """A box may be followed by a confidence, or by key points of three numbers each."""
    number, *values = map(float, cells)
    if not (number.is_integer() and number >= 0 and (classes is None or number in classes)):
        raise ValueError(f"the list of classes has no number {cells[0]}")
    label = str(int(number)) if classes is None else classes[int(number)]
    has_key_points = len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}
    is_box = len(values) < 6 or len(values) % 2 or has_key_points
    if max(map(abs, values[: 4 if is_box else None]), default=0) > _FARTHEST:
        raise ValueError("a place is not a share of the image, from 0 to 1")
    if not is_box:
        return drawn.shape(label, drawn.POLYGON, values, (1, 1))
    x, y, width, height = values[:4]
    return drawn.box(label, [x - width / 2, y - height / 2, x + width / 2, y + height / 2], (1, 1))
