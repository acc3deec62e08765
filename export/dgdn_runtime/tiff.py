"""TIFF files with the values that their writer meant, and with every channel."""

import logging
import math
from typing import IO, Any

import numpy as np

from dgdn_runtime.header import Header, Scientific

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_PREMULTIPLIED, _ALPHA = 1, 2
_ORIENTATION, _NO_DATA = 274, 42113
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


def _meant(values: np.ndarray, page: Any, alpha: int | None) -> np.ndarray:
    """One page's (height, width, samples), with any transparency laid over white."""
    whole, gaps = values.dtype.kind != "f", None
    top = 2 ** (page.bitspersample - (values.dtype.kind == "i")) - 1 if whole else 1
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


def open_tiff(file: IO[bytes]) -> Scientific | None:
    """The file's first image. It is None for a palette, CMYK or few bits, which Pillow reads."""
    import tifffile

    # An OME file may name others, and those stay closed.
    opened = tifffile.TiffFile(file, name="image.tif", _multifile=False)
    series = opened.series[0]
    page: Any = series.keyframe
    pages, others = _channel_pages(series)
    plain = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    if not ((plain or len(pages) > 1) and np.min(page.bitspersample) >= 8):
        return None
    if page.dtype is None or page.dtype.kind not in "uif":
        raise ValueError(f"expected whole numbers or floats, found {page.dtype}")
    first = page.samplesperpixel - len(page.extrasamples)
    kinds = enumerate(page.extrasamples, start=first)
    alpha = next((at for at, kind in kinds if kind in (_PREMULTIPLIED, _ALPHA)), None)
    orientation = int(page.tags.valueof(_ORIENTATION, 1))

    def one(number: int) -> np.ndarray:
        # A page always has the axes (planes, depth, height, width, samples).
        values = opened.asarray(key=number, series=0, maxworkers=1).reshape(page.shaped)[:, 0]
        values = np.moveaxis(values, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        return _meant(values, page, alpha)

    def pixels() -> np.ndarray:
        each = list(map(one, pages))
        return _upright(each[0] if len(each) == 1 else np.dstack(each), orientation)

    height, width = (page.imagelength, page.imagewidth)[:: -1 if orientation > 4 else 1]
    full_scale = None if page.dtype.kind == "f" else 255 if page.dtype == np.uint8 else 65535
    several = others or page.imagedepth > 1 or len(opened.series) > 1
    channels = len(pages) * (page.samplesperpixel - (alpha is not None))
    header = Header(height, width, channels, full_scale, 1 + several)
    return Scientific(header, pixels, len(pages) * math.prod(page.shaped))
