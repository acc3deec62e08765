"""LabelMe's JSON file for one image."""

import base64
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import decoding
from keras_dgdn.data import drawn
from keras_dgdn.data.exports.annotated import Annotated, name

TOOL = "LabelMe"
_NO_CLASSES = ("__ignore__", "_background_")


def fits(content: Any) -> bool:
    """Say whether a file's content is of this kind."""
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def _mask(label: str, entry: dict[str, Any], size: Any) -> drawn.Drawn:
    try:
        header = decoding.inspect(data := base64.b64decode(entry["mask"]))
        flat = decoding.decode(data, (header.height, header.width, 1))[0].ravel() > 0
    except ValueError:
        raise ValueError("a shape's mask is no picture") from None
    runs = np.diff([0, *np.flatnonzero(np.diff(flat, prepend=False)), len(flat)])
    left, top = map(int, entry["points"][0])
    return drawn.shape(
        label, drawn.ROWS, [left, top, left + header.width, top + header.height], size, runs
    )


def _shape(entry: dict[str, Any], size: Any) -> drawn.Drawn:
    label, kind, points = (
        name(entry["label"]),
        entry.get("shape_type") or "polygon",
        entry["points"],
    )
    if kind == "mask":
        return _mask(label, entry, size)
    if kind == "rectangle" and len(points) == 2:
        return drawn.box(label, points, size)
    if kind == "circle":
        return drawn.ellipse(label, [*points[0], *[math.dist(*points)] * 2], size)
    is_line = kind in ("line", "linestrip", "point", "points")
    return drawn.shape(label, drawn.LINE if is_line else drawn.POLYGON, points, size)


def read(path: Path, content: dict[str, Any]) -> Iterator[Annotated]:
    """Give the image's annotation. A flag that is set is a label without a shape."""
    size = drawn.size_of(content.get("imageWidth"), content.get("imageHeight"))
    shapes = [_shape(each, size) for each in content["shapes"] if each["label"] not in _NO_CLASSES]
    flags = (content.get("flags") or {}).items()
    tags = [name(flag) for flag, is_set in flags if is_set and flag not in _NO_CLASSES]
    yield Annotated(str(path), name(content["imagePath"] or path.stem), tags, shapes)
