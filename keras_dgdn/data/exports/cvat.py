"""CVAT's XML for images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_dgdn.data import drawn, layout
from keras_dgdn.data.exports.annotated import Annotated, name, understanding

TOOL = "CVAT"


def fits(content: Any) -> bool:
    """Say whether a file's content is of this kind."""
    return getattr(content, "tag", None) == "annotations"


def _shapes(kind: str, values: dict[str, str], size: Any) -> list[drawn.Drawn]:
    label, turn = name(values["label"]), values.get("rotation", 0)

    def numbers(*keys: str) -> list[float]:
        return [float(values[key]) for key in keys]

    if kind == "box":
        return [drawn.box(label, numbers("xtl", "ytl", "xbr", "ybr"), size, turn)]
    if kind == "ellipse":
        return [drawn.ellipse(label, numbers("cx", "cy", "rx", "ry"), size, turn)]
    if kind == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        corners = [left, top, left + width, top + height]
        return [drawn.shape(label, drawn.ROWS, corners, size, values["rle"].split(","))]
    if kind not in ("polygon", "polyline", "points"):
        return []
    points = [pair.split(",") for pair in values["points"].split(";")]
    if kind == "points":
        return [drawn.shape(label, drawn.LINE, point, size) for point in points]
    return [drawn.shape(label, drawn.POLYGON if kind == "polygon" else drawn.LINE, points, size)]


def read(path: Path, root: Any) -> Iterator[Annotated]:
    """Give each image's annotation. A tag is a label without a shape."""
    if root.find("track") is not None:
        raise ValueError('it has the tracks of a video. Export it as "CVAT for images"')
    for number, image in enumerate(root.findall("image"), start=1):
        with understanding("CVAT's shapes and tags", where := f"{path}, image {number}"):
            size = drawn.size_of(image.get("width"), image.get("height"))
            tags = [name(each.attrib["label"]) for each in image]
            shapes = [one for each in image for one in _shapes(each.tag, each.attrib, size)]
            split = layout.split_in(image.get("subset", "")) or ""
            found = Annotated(where, name(image.attrib["name"]), tags, shapes, split)
        yield found
