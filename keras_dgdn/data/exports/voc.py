"""Pascal VOC's XML file for one image, and its lists of the splits."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from keras_dgdn.data import drawn, names
from keras_dgdn.data.exports.annotated import Annotated, Texts, name

TOOL = "Pascal VOC"


def fits(content: Any) -> bool:
    """Say whether a file's content is of this kind."""
    return getattr(content, "tag", None) == "annotation"


def _shapes(label: str, entry: Any, size: Any) -> list[drawn.Drawn]:
    if corners := [each.text for each in entry.findall("polygon//*") if each.tag[0] in "xy"]:
        return [drawn.shape(label, drawn.POLYGON, corners, size)]
    if entry.find("bndbox") is None:
        return []
    keys = ("xmin", "ymin", "xmax", "ymax")
    left, top, right, bottom = (float(entry.findtext(f"bndbox/{key}", "")) for key in keys)
    # VOC numbers its pixels from 1, and a box includes both of its ends.
    return [drawn.box(label, [max(0, left - 1), max(0, top - 1), right, bottom], size)]


def read(path: Path, root: Any) -> Iterator[Annotated]:
    """Give the image's annotation."""
    size = drawn.size_of(root.findtext("size/width"), root.findtext("size/height"))
    objects = [(name(each.findtext("name")), each) for each in root.findall("object")]
    shapes = [shape for label, each in objects for shape in _shapes(label, each, size)]
    file = (root.findtext("filename") or "").strip() or path.stem
    yield Annotated(str(path), file, [label for label, _ in objects], shapes)


def split_lists(paths: Iterable[Path], texts: Texts) -> dict[str, str]:
    """Give the split of each image that `ImageSets` lists, by the key of its name."""
    found: dict[str, str] = {}
    lists = (path for path in paths if "imagesets" in map(names.key, path.parts[-3:-1]))
    for path in sorted(lists, key=lambda each: names.key(each.parent.name) == "main"):
        if split := names.SPLITS.get(names.key(path.stem)):
            stems = (line.replace("\\", "/").rpartition("/")[2] for line in texts.lines(path))
            found |= dict.fromkeys(map(names.key, stems), split)
    return found
