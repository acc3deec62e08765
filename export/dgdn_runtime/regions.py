"""From a heat map to a box and an outline for each defect."""

import dataclasses
from collections.abc import Iterator

import contourpy
import numpy as np
from PIL import Image, ImageDraw

from dgdn_runtime import counted

# What a model of good images calls whatever it finds.
DEFECT = "defect"
# A defect ends where the heat is down to this share of its peak, counted from the image's median.
_EDGE = 0.7
# Outlines are traced on a grid that is so many times as fine as the heat map.
_FINER, _MOST = 4, 100


@dataclasses.dataclass(frozen=True)
class Region:
    """One defect or one piece of an outline, in the pixels of the image as it was given.

    Attributes:
        label: Its class or, in a model of good images, "defect".
        score: The highest heat in it or, in an outline, its class's highest probability.
        area: How many pixels it covers.
        box: Its left, top, right and bottom.
        outline: The corners of a polygon round it, each as (x, y).
    """

    label: str
    score: float
    area: int
    box: tuple[int, int, int, int]
    outline: list[tuple[int, int]] = dataclasses.field(repr=False)


def _area(ring: np.ndarray) -> float:
    return float(ring[:-1, 0] @ ring[1:, 1] - ring[1:, 0] @ ring[:-1, 1]) / 2


def _above(heat: np.ndarray, level: float) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
    """Each piece above a level: its outer ring and its holes, and the heat with all else cold."""
    tracer = contourpy.contour_generator(z=heat, fill_type="OuterOffset")
    for points, starts in zip(*tracer.filled(level, np.inf), strict=True):
        rings, drawn = np.split(points, starts[1:-1]), Image.new("1", heat.shape[::-1])
        ImageDraw.Draw(drawn).polygon(np.rint(rings[0]).ravel().tolist(), 1, 1)
        yield rings, np.where(np.asarray(drawn) | (heat <= level), heat, level - 1e-6)


def _region(label: str, score: float, rings: list[np.ndarray], size: tuple[int, int]) -> Region:
    area = round(abs(sum(map(_area, rings))))
    corners = np.rint(rings[0]).astype(int)
    corners = (
        corners[:-1][np.any(corners[1:] != corners[:-1], axis=1)] if np.ptp(corners) else corners
    )
    left, top = (
        np.minimum(np.floor(rings[0].min(axis=0)), np.subtract(size, 1)).astype(int).tolist()
    )
    right, bottom = (
        np.maximum(np.ceil(rings[0].max(axis=0)), (left + 1, top + 1)).astype(int).tolist()
    )
    outline = [(x, y) for x, y in corners.tolist()]
    return Region(label, score, max(1, area), (left, top, right, bottom), outline)


def find(
    heat: np.ndarray, label: str, above: float | None, size: tuple[int, int], region: str = ""
) -> list[Region]:
    """Outline the defects of an image that was flagged, the strongest first.

    Args:
        heat: The image's heat map.
        label: What to call each defect.
        above: The heat from which a place is a defect, if the model knows one. Without it, only
            places that are nearly as hot as the hottest count.
        size: The image's width and height.
        region: The places that count, as `counted` encodes them, or nothing if all do.
    """
    grid = (_FINER * heat.shape[1], _FINER * heat.shape[0])
    fine = np.array(
        Image.fromarray(np.float32(heat)).resize(grid, Image.Resampling.BILINEAR), float
    )
    inside = counted.inside(region, fine.shape) if region else np.ones(fine.shape, bool)
    inside = inside if inside.any() else ~inside
    usual = min(float(np.median(fine[inside])), np.inf if above is None else 0.0)
    fine[~inside] = usual
    # Where nothing stands out, the whole image is the defect.
    usual = min(usual, fine.max() - 1e-3)

    def edge(peak: float) -> float:
        return usual + _EDGE * (peak - usual)

    least = edge(fine.max()) if above is None else min(above, edge(fine.max()))
    # The first and the last cell of each side reach to the image's edge.
    axes = [(np.arange(cells) + 0.5) * side / cells for cells, side in zip(grid, size, strict=True)]
    for axis, side in zip(axes, size, strict=True):
        axis[[0, -1]] = 0, side
    found = []
    for _, piece in sorted(_above(fine, least), key=lambda each: -each[1].max())[:_MOST]:
        for rings, part in _above(
            np.where(piece < least, np.minimum(fine, piece), piece), max(least, edge(piece.max()))
        ):
            placed = [
                np.column_stack(
                    [np.interp(ring[:, i], np.arange(grid[i]), axes[i]) for i in (0, 1)]
                )
                for ring in rings
            ]
            found.append(_region(label, float(part.max()), placed, size))
    return sorted(found, key=lambda each: -each.score)[:_MOST]
