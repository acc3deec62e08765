"""TIFF files with the values that their writer meant, and with every channel."""

import functools
import json
import logging
import math
from typing import IO, Any

import numpy as np

from dgdn_runtime import colours
from dgdn_runtime.header import Header, Scientific, Shape

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_PREMULTIPLIED, _ALPHA = 1, 2
_ORIENTATION, _NO_DATA = 274, 42113
_JPEG_SLIDE = 6, 7  # YCbCr in JPEG, which tifffile turns into RGB.
# In true alpha, these shares of the pixels that show at all, and of all the pixels, are opaque.
_OPAQUE_OF_SHOWN, _OPAQUE_OF_ALL = 0.8, 0.05
# A page is taken for a row of channels only if it is at most so wide.
_MOST_CHANNELS = 32
# The files that it would complain of are read or refused here, with a message of our own.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    pixels = pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def _channel_pages(series: Any) -> tuple[list[int], bool]:
    """The pages of the first time and depth, one for each channel, and whether there are others."""
    count = math.prod(series.shape) // math.prod(series.keyframe.shape)
    ends = (end for end in range(series.ndim + 1) if math.prod(series.shape[:end]) == count)
    numbers = np.arange(count).reshape(series.shape[: next(ends)])
    chosen = numbers[tuple(slice(None) if a in "CS" else 0 for a in series.axes[: numbers.ndim])]
    return np.ravel(chosen).tolist(), np.size(chosen) < count


def _top(kind: np.dtype, page: Any) -> int:
    return 1 if kind.kind == "f" else 2 ** (page.bitspersample - (kind.kind == "i")) - 1


def _meant(values: np.ndarray, page: Any, alpha: int | None) -> np.ndarray:
    """One page's (height, width, samples), with any transparency laid over white."""
    whole, gaps, top = values.dtype.kind != "f", None, _top(values.dtype, page)
    if _NO_DATA in page.tags:
        gaps = values == np.array(float(page.tags[_NO_DATA].value)).astype(
            "f8" if whole else values.dtype
        )
    if page.photometric == _WHITE_IS_ZERO:
        values = ~values if values.dtype.kind == "i" else top - values
    if alpha is not None:
        opacity, rest = values[..., alpha, None] / np.float32(top), np.delete(values, alpha, 2)
        covered = rest if _PREMULTIPLIED in page.extrasamples else rest * opacity
        values = covered + top * (1 - opacity)
        gaps = None if gaps is None else np.delete(gaps, alpha, 2)
    return values if gaps is None or not gaps.any() else np.where(gaps, np.float32("nan"), values)


def _is_opacity(band: np.ndarray, page: Any) -> bool:
    """tifffile and GDAL tag any fourth band as alpha. True alpha is even, or mostly opaque."""
    shown = band[band > 0]
    if not shown.size or (shown.min() == band.max() and shown.size == band.size):
        return bool(shown.size)
    opaque = np.sum(shown >= _top(band.dtype, page))
    return bool(opaque >= max(_OPAQUE_OF_SHOWN * shown.size, _OPAQUE_OF_ALL * band.size))


def _full_scale(page: Any) -> int | None:
    if page.dtype is None or page.dtype.kind not in "uif":
        raise ValueError(f"expected whole numbers or floats, found {page.dtype}")
    return None if page.dtype.kind == "f" else 255 if page.dtype == np.uint8 else 65535


def _rows_as_pages(opened: Any) -> int:
    """The height of a (height, width, channels) array that tifffile wrote a row to a page, or 0."""
    page = opened.pages.first
    try:
        stated = json.loads(page.shaped_description)
        height, *rest = stated["shape"]
        plain = "axes" not in stated and tuple(rest) == page.shape and len(rest) == 2
        return (
            int(height)
            if plain and rest[1] <= _MOST_CHANNELS and 2 * rest[1] <= min(height, rest[0])
            else 0
        )
    except (KeyError, TypeError, ValueError):
        return 0


def _of_rows(opened: Any, height: int) -> Scientific:
    page = opened.pages.first
    header = Header(height, *page.shape, _full_scale(page))  # type: ignore[call-arg]
    return Scientific(
        header, lambda: opened.asarray(key=range(height), maxworkers=1), math.prod(header[:3])
    )


def _level(series: Any, wanted: Shape | None) -> int:
    """The number of a pyramid's smallest level that is large enough."""
    least = max(wanted[:2]) if wanted else 0
    sides = (min(each.keyframe.imagelength, each.keyframe.imagewidth) for each in series.levels)
    return max((number for number, side in enumerate(sides) if side >= least), default=0)


def _file(file: IO[bytes]) -> Any:
    import tifffile

    # An OME file may name others, and those stay closed.
    return tifffile.TiffFile(file, name="image.tif", _multifile=False)


def has_more_pages(file: IO[bytes], most: int, reader: int) -> bool:
    """Say quickly whether a file has more than so many pages, apart from those that are rows."""
    opened = _file(file)
    try:
        opened.pages[most + _rows_as_pages(opened) * (reader > 2)]
    except IndexError:
        return False
    return True


def open_tiff(file: IO[bytes], reader: int, wanted: Shape | None) -> Scientific | None:
    """The file's first image. It is None for a palette, CMYK or few bits, which Pillow reads.

    Any shape that it is `wanted` in chooses a pyramid's level, and may ask for a band that is
    tagged as alpha. The header has the size of the largest level.
    """
    opened, today = _file(file), reader > 2
    if today and (height := _rows_as_pages(opened)):
        return _of_rows(opened, height)
    series = opened.series[0]
    level = _level(series, wanted) if today else 0
    page: Any = series.levels[level].keyframe
    pages, others = _channel_pages(series.levels[level])
    plain = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    plain |= today and series.is_pyramidal and (page.photometric, page.compression) == _JPEG_SLIDE
    if not ((plain or len(pages) > 1) and np.min(page.bitspersample) >= 8):
        return None
    first = page.samplesperpixel - len(page.extrasamples)
    kinds = enumerate(page.extrasamples, start=first)
    tagged = next((at for at, kind in kinds if kind in (_PREMULTIPLIED, _ALPHA)), None)
    whole, orientation = series.keyframe, int(series.keyframe.tags.valueof(_ORIENTATION, 1))
    height, width = (whole.imagelength, whole.imagewidth)[:: -1 if orientation > 4 else 1]
    frames = 1 + (others or page.imagedepth > 1 or len(opened.series) > 1)

    @functools.lru_cache(maxsize=1)
    def stored(number: int) -> np.ndarray:
        # A page always has the axes (planes, depth, height, width, samples).
        values = opened.asarray(key=number, series=0, level=level, maxworkers=1)
        values = np.moveaxis(values.reshape(page.shaped)[:, 0], 0, 2)
        return values.reshape(page.imagelength, page.imagewidth, -1)

    def with_alpha(alpha: int | None) -> Scientific:
        def pixels() -> np.ndarray:
            each = [_meant(stored(number), page, alpha) for number in pages]
            found = _upright(each[0] if len(each) == 1 else np.dstack(each), orientation)
            return colours.in_srgb(found, today and whole.iccprofile)

        channels = len(pages) * (page.samplesperpixel - (alpha is not None))
        header = Header(height, width, channels, _full_scale(page), frames)
        return Scientific(header, pixels, len(pages) * math.prod(page.shaped))

    def settled() -> Scientific:
        return with_alpha(tagged if _is_opacity(stored(pages[0])[..., tagged], page) else None)

    if tagged is None or not today:
        return with_alpha(tagged)
    every = with_alpha(None)
    return (
        every if wanted and wanted[2] == every.header.channels else every._replace(settled=settled)
    )
