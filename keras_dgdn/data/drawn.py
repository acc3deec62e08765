"""The shapes that people have drawn on an image in a labelling tool."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

# An area within some corners, a line through them, or a mask as runs of 0 and 1 in turn. The runs
# go along the rows of the box between two corners, or down its columns.
POLYGON, LINE, ROWS, COLUMNS = "polygon", "line", "rows", "columns"
_ELLIPSE_CORNERS, _FARTHEST = 48, 1e7


class Drawn(NamedTuple):
    """One shape.

    Attributes:
        points: Its corners, each as (x, y).
        size: The width and height of the image that those are meant for, if the tool says so. It is
            (1, 1) where they are shares of the sides.
    """

    label: str
    kind: str
    points: list[list[float]]
    size: Sequence[float] | None = None
    runs: Sequence[int] = ()

    def on_image(self, width: int, height: int) -> np.ndarray:
        """Give the corners in the pixels of an image of this size."""
        return np.multiply(self.points, np.divide((width, height), self.size or (width, height)))


def shape(label: str, kind: str, numbers: Any, size: Any = None, runs: Iterable[Any] = ()) -> Drawn:
    """Make a shape from x and y in turn, or from pairs. Raises `ValueError` or `TypeError`."""
    points, counts = np.array(numbers, float).reshape(-1, 2), list(map(int, runs))
    if not (len(points) and (np.abs(points) < _FARTHEST).all() and min(counts, default=0) >= 0):
        raise ValueError("a shape has no corners, or impossible ones")
    return Drawn(label, kind, points.tolist(), size, counts)


def size_of(width: Any, height: Any) -> tuple[float, float] | None:
    """Give the size that a tool states for an image, or None if it has left that blank."""
    sides = float(width or 0), float(height or 0)
    return sides if all(1 < side < _FARTHEST for side in sides) else None


def _turned(offsets: Any, centre: Any, degrees: Any) -> np.ndarray:
    sine, cosine = (each(math.radians(float(degrees))) for each in (math.sin, math.cos))
    return centre + offsets @ np.array([[cosine, sine], [-sine, cosine]])


def box(label: str, edges: Any, size: Any = None, degrees: Any = 0) -> Drawn:
    """Make a box from its left, top, right and bottom. It may be turned clockwise."""
    first, last = np.array(shape(label, POLYGON, edges).points)
    offsets = (last - first) / 2 * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
    return shape(label, POLYGON, _turned(offsets, (first + last) / 2, degrees), size)


def ellipse(label: str, centre_and_radii: Any, size: Any = None, degrees: Any = 0) -> Drawn:
    """Make a polygon that follows an ellipse."""
    centre, radii = np.array(shape(label, POLYGON, centre_and_radii).points)
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    offsets = radii * np.column_stack([np.cos(angles), np.sin(angles)])
    return shape(label, POLYGON, _turned(offsets, centre, degrees), size)


def from_json(text: str) -> list[Drawn]:
    """Read the shapes of one image, as the catalogue holds them."""
    return [Drawn(*fields) for fields in json.loads(text)]
