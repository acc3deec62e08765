"""The folder's images as a browser can show them, with enough contrast to be judged."""

import io
import os

import numpy as np
from PIL import Image

from dgdn_runtime import decoding
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.report import figures, overlays

FULL_SIDE = 8192
_DIM = 64  # An 8-bit image that is no brighter than this, but for a hot pixel, is stretched too.


def _stretched(pixels: np.ndarray, full_scale: int | None) -> np.ndarray:
    """From 0 to 1. A few hot pixels must not darken the rest, so the very ends are cut."""
    ordinary = full_scale == 255 and pixels.shape[2] in (1, 3)
    step, axes = max(1, max(pixels.shape[:2]) // 512), None if ordinary else (0, 1)
    filled = np.where(np.isnan(pixels), np.nanmin(pixels), pixels).astype("float32")
    some = filled[::step, ::step]
    # Shrinking spreads a hot pixel over four, and even a small image must be rid of those.
    share = min(0.05, max(0.005, 5 / (some.shape[0] * some.shape[1])))
    low, high = np.quantile(some, (share, 1 - share), axis=axes)
    if ordinary and (filled > _DIM).sum() > 4 * pixels.shape[2]:
        return filled / 255
    high = np.where(high > low, high, filled.max(axis=axes))
    return (filled - low) / np.where(high > low, high - low, 1).astype("float32")


def _encoded(picture: Image.Image, exact: bool) -> tuple[bytes, str]:
    kind = "PNG" if exact or max(picture.size) <= 128 else "JPEG"
    picture.save(file := io.BytesIO(), kind, quality=90, compress_level=1)
    return file.getvalue(), f"image/{kind.lower()}"


def picture(catalogue: Catalogue, path: bytes, slot: int, side: int) -> tuple[bytes, str]:
    """An image of at most this side, and its media type. At `FULL_SIDE` nothing is lost."""
    if archive := catalogue.archive:
        pixels = archive.image(slot)
        full_scale = 255 if pixels.dtype == np.uint8 else None
    else:
        header = decoding.inspect(file := os.fsdecode(path))
        factor = min(1, side / max(header.height, header.width))
        height, width = (max(1, round(each * factor)) for each in header[:2])
        pixels, full_scale = decoding.decode(file, (height, width, header.channels))
    return _encoded(figures.as_picture(_stretched(pixels, full_scale)), side == FULL_SIDE)


def heat(values: np.ndarray) -> tuple[bytes, str]:
    """A clear picture that is red where a heat map is high, and its media type."""
    return _encoded(overlays.glow(values), True)
