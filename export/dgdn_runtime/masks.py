"""From each class's share of each pixel to a mask at the file's size, and to its regions."""

import colorsys
import io
import json
from collections.abc import Iterator, Sequence

import contourpy
import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from dgdn_runtime import counted
from dgdn_runtime.regions import Region

# A mask's PNG file keeps its classes' names under this key. This number marks what is unknown.
NAMES_KEY, UNKNOWN = "dgdn classes", 255
# A piece that is nowhere this sure is a speck up to so many times the area of a sure one.
_SURE, _UNSURE_TIMES = 0.8, 10
# The colour of each class number. That of 0 is black, and each next hue lies far from the last.
COLOURS = np.array(
    [
        (0, 0, 0),
        *(np.multiply(255, colorsys.hsv_to_rgb((0.5 + 0.382 * n) % 1, 0.9, 1)) for n in range(255)),
    ]
).astype("uint8")


def at_size(shares: np.ndarray, size: tuple[int, int], region: str = "") -> np.ndarray:
    """Give each pixel's class at this width and height. Outside any `region`, that is 0."""
    best, mask = np.full(size[::-1], -1, "float32"), np.zeros(size[::-1], "uint8")
    for number in np.unique(shares.argmax(axis=0)):
        own = np.asarray(Image.fromarray(shares[number]).resize(size, Image.Resampling.BILINEAR))
        mask[own > best] = number
        np.maximum(best, own, out=best)
    return mask * counted.inside(region, mask.shape) if region else mask


def _pieces(inside: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Each connected piece's outer ring and its number of pixels. Corners that touch connect."""
    tracer = contourpy.contour_generator(
        z=(padded := np.pad(inside, 1)).astype(float), fill_type="OuterOffset"
    )
    for points, starts in zip(*tracer.filled(0.499, 2), strict=True):
        # A ring crosses each row of pixels where a run of them starts, and where it ends.
        x, y = np.rint(2 * np.delete(points, starts[1:] - 1, axis=0)).astype(int).T
        right, row = (x[x % 2 > 0] + 1) // 2, y[x % 2 > 0] // 2
        yield points[: starts[1] - 1] - 0.5, int(np.where(padded[row, right], -right, right).sum())


def without_specks(shares: np.ndarray, least: Sequence[float]) -> np.ndarray:
    """Take away each piece that has less than its class's `least` area, so that it is not counted.

    Its pixels go to the class that is next most likely there. They may be a speck of that class
    too, so all the classes are looked at twice.
    """
    kept = shares.copy()
    for number in 2 * [n for n, area in enumerate(least) if area]:
        if not (own := kept.argmax(axis=0) == number).any():
            continue
        pen = ImageDraw.Draw(specks := Image.new("1", own.shape[::-1]))
        for ring, area in _pieces(own):
            (left, top), (right, bottom) = np.rint([ring.min(axis=0), ring.max(axis=0)]).astype(int)
            is_sure = shares[number, top:bottom, left:right].max() >= _SURE
            if area < least[number] * (1 if is_sure else _UNSURE_TIMES):
                pen.polygon(np.floor(ring - 0.25).ravel().tolist(), 1, 1)
        kept[number, np.asarray(specks) & own] = 0
    return kept


def regions(mask: np.ndarray, shares: np.ndarray, names: Sequence[str]) -> list[Region]:
    """Give each connected piece of each class: the surest first, and among those the largest."""
    found, factors = [], np.tile(np.divide(shares.shape[:0:-1], mask.shape[::-1]), 2)
    for number in filter(None, np.unique(mask).tolist()):
        for ring, area in _pieces(mask == number):
            box = np.rint([*ring.min(axis=0), *ring.max(axis=0)]).astype(int)
            (left, top), (right, bottom) = (
                np.floor(box * factors).astype(int)[:2],
                np.ceil(box * factors).astype(int)[2:],
            )
            score = round(float(shares[number, top:bottom, left:right].max()), 3)
            corners = np.floor(ring + 0.49).astype(int)
            steps = np.roll(corners, -1, axis=0) - corners
            turning = (steps != np.roll(steps, 1, axis=0)).any(axis=1) & steps.any(axis=1)
            outline = [(x, y) for x, y in corners[turning if turning.any() else ~turning].tolist()]
            found.append(Region(names[number], score, area, tuple(box.tolist()), outline))
    return sorted(found, key=lambda each: (-each.score, -each.area))


def as_png(mask: np.ndarray, names: Sequence[str]) -> bytes:
    """Give a picture whose palette's numbers are the classes. An unknown pixel is transparent."""
    picture, text = Image.fromarray(mask.astype("uint8")), PngImagePlugin.PngInfo()
    picture.putpalette(COLOURS.tobytes())
    text.add_text(NAMES_KEY, json.dumps(list(names)))
    clear = {"transparency": UNKNOWN} if (mask.astype("uint8") == UNKNOWN).any() else {}
    picture.save(file := io.BytesIO(), "PNG", pnginfo=text, **clear)
    return file.getvalue()
