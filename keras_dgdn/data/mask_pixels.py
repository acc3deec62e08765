"""What the pixels of one mask say: numbers, a palette or colours, and which are unknown."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from dgdn_runtime import InputError, decoding
from dgdn_runtime.masks import NAMES_KEY
from keras_dgdn.data import drawn

NONE, MOST_CLASSES = "0", 64
# In a mask with soft edges, a colour with less than this share of the marked pixels is a blend.
_BLEND = 0.02
# A line that was drawn in a labelling tool is so many pixels wide.
_LINE_WIDTH = 3


class Marked(NamedTuple):
    """For each pixel, the place of its class's name among the `names`, or -1 if it is unknown."""

    places: np.ndarray
    names: list[str]


def _colour_name(colour: int) -> str:
    return str(colour & 255) if colour == (colour & 255) * 0x010101 else f"#{colour:06x}"


def _packed(colours: np.ndarray) -> np.ndarray:
    return colours[..., :3] @ np.array([2**16, 2**8, 1], "int32")


def palette_of(image: Image.Image) -> dict[int, str] | None:
    """Give the colour of each number that a mask with a palette uses."""
    if image.mode != "P":
        return None
    colours = _packed(np.resize(image.getpalette() or [0], (256, 3))).tolist()
    return {
        number: _colour_name(colours[number]) for number in np.unique(np.asarray(image)).tolist()
    }


def _sharpened(colours: np.ndarray, path: Path) -> np.ndarray:
    """JPEG and soft brushes blur a mask, so each channel is rounded to full, none or half."""
    from scipy import ndimage

    middling = (colours > 95) & (colours < 160)
    step = 127.5 if ndimage.binary_erosion(middling, np.ones((5, 5, 1))).any() else 255
    rounded = np.ceil(np.rint(colours / step) * step).astype("uint8")
    gaps = np.abs(rounded.astype("int16") - colours).max(axis=2)[colours.max(axis=2) > 24]
    if (colours.any() and not rounded.any()) or (gaps.size and np.mean(gaps < 48) < 0.3):
        raise InputError(
            f"Expected a mask of at most {MOST_CLASSES} flat numbers or colours in {path}. Found "
            "many shades. Save it as PNG, with one value for each class."
        )
    return _packed(rounded)


def of_file(path: Path, by_palette: bool) -> Marked:
    """Read a mask. With `by_palette`, a palette's numbers count and not its colours."""
    image, is_lossy = decoding.as_stored(path)
    own = image.info.get(NAMES_KEY) if image.mode == "P" else None
    known = np.asarray(image.convert("RGBA"))[..., 3] > 127 if image.has_transparency_data else True
    numbered = image.mode[0] in "IF" or (image.mode == "P" and bool(by_palette or own))
    values = np.asarray(image) if numbered else _packed(np.asarray(image.convert("RGB")))
    if not (np.abs(values) < 2**24).all() or (values % 1).any():
        raise InputError(f"Expected whole numbers in the mask {path}. Found others.")
    blurred = not numbered and (is_lossy or len(np.unique(values)) > MOST_CLASSES)
    values = _sharpened(np.asarray(image.convert("RGB")), path) if blurred else values
    found, places, counts = np.unique(
        np.where(known, values.astype("int32"), -1), False, True, True
    )
    usable = (found >= 0) & ~(blurred & (found > 0) & (counts < _BLEND * counts[found > 0].sum()))
    names = list(map(str if numbered else _colour_name, found[usable].tolist()))
    if len(names) > MOST_CLASSES:
        raise InputError(
            f"Expected at most {MOST_CLASSES} classes in {path}. Found {len(names):,}."
        )
    try:
        names = [str(json.loads(own)[int(name)]) for name in names] if own else names
    except (LookupError, RecursionError, TypeError, ValueError):
        raise InputError(
            f"Expected a name for each class in {path}. Found a damaged list."
        ) from None
    renumbered = np.where(usable, np.cumsum(usable) - 1, -1).astype("int8")
    return Marked(renumbered[places].reshape(values.shape), names)


def _of_runs(shape: drawn.Drawn, corners: np.ndarray) -> Image.Image:
    width, height = np.ptp(shape.points, axis=0).round().astype(int).tolist()
    if sum(shape.runs) != width * height or not 0 < width * height <= decoding.MAX_PIXELS:
        raise InputError(f"Expected a mask of {width}×{height} for {shape.label!r}. Found another.")
    flat = np.repeat(np.arange(len(shape.runs)) % 2 > 0, shape.runs)
    picture = Image.fromarray(
        flat.reshape(height, width, order="C" if shape.kind == drawn.ROWS else "F")
    )
    return picture.resize(tuple(np.ptp(corners, axis=0).round().clip(1).astype(int)))


def _within(corners: np.ndarray, width: int, height: int) -> np.ndarray:
    """The pixels whose middles lie in a polygon. Pillow would add all that its edges touch."""
    crossings = np.zeros((height, width + 1), bool)
    for (x, y), (next_x, next_y) in zip(
        corners - 0.5, np.roll(corners, -1, axis=0) - 0.5, strict=True
    ):
        rows = np.arange(*np.ceil(sorted([y, next_y])).clip(0, height).astype(int))
        columns = np.ceil(x + (rows - y) * (next_x - x) / (next_y - y or 1)).clip(0, width)
        crossings[rows, columns.astype(int)] ^= True
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def of_shapes(shapes: list[drawn.Drawn], width: int, height: int) -> Marked:
    """Paint a tool's shapes. The largest go first, so that a nucleus shows on its cell."""
    names = [NONE, *dict.fromkeys(shape.label for shape in shapes)]
    pen = ImageDraw.Draw(canvas := Image.new("L", (width, height)))

    def area(shape: drawn.Drawn) -> float:
        filled = sum(shape.runs[1::2]) / max(1, sum(shape.runs)) if shape.runs else 1
        return filled * np.prod(np.ptp(shape.on_image(width, height), axis=0))

    for shape in sorted(shapes, key=area, reverse=True):
        number, corners = names.index(shape.label, 1), shape.on_image(width, height)
        points = (
            np.floor(corners).clip(-4 * max(canvas.size), 4 * max(canvas.size)).ravel().tolist()
        )
        if shape.kind in (drawn.ROWS, drawn.COLUMNS):
            canvas.paste(number, tuple(corners[0].round().astype(int)), _of_runs(shape, corners))
        elif len(corners) == 1:
            pen.circle(points, _LINE_WIDTH / 2, number)
        elif shape.kind == drawn.LINE or len(corners) == 2:
            pen.line(points, number, _LINE_WIDTH)
        else:
            canvas.paste(number, mask=Image.fromarray(_within(corners, width, height)))
    return Marked(np.asarray(canvas).astype("int8"), names)
