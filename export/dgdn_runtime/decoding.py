"""Image files to upright arrays of one size and one channel layout."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dgdn_runtime.errors import InputError

Source = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image

MAX_PIXELS = 250_000_000
# Pillow's own limit is below what a 200-megapixel phone writes.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

# Other formats stay closed: Pillow hands some of them to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_GREY_MODES = ("1", "L", "LA", "La", "I", "F")


class TooLargeError(InputError):
    """An image has more than `MAX_PIXELS`."""


class Header(NamedTuple):
    """What a file holds. `full_scale` is the value of white, and None for float pixels."""

    height: int
    width: int
    channels: int
    full_scale: int | None
    frames: int = 1  # 2 stands for several.


def name_of(source: Source) -> str:
    """How a message refers to `source`."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"


def _identify(file: IO[bytes]) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        import pillow_heif  # Slow to import, and few files need it.

        file.seek(0)
        if not pillow_heif.is_supported(file):
            raise
        return pillow_heif.HeifImageFile(file)


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Image.Image]:
    """The first frame of `source`. Whatever goes wrong in reading it becomes an `InputError`."""
    try:
        with contextlib.ExitStack() as stack:
            if isinstance(source, Image.Image):
                image = source.copy()  # Reading turns it in place.
            elif isinstance(source, str | os.PathLike):
                image = _identify(stack.enter_context(open(source, "rb")))
            else:
                image = _identify(io.BytesIO(source) if isinstance(source, bytes) else source)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError(f"{image.width}×{image.height}")
            yield image
    except UnidentifiedImageError:
        cause = f"expected one of {', '.join(_FORMATS)} or HEIC, found an empty or other file"
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise TooLargeError(
            f"Cannot read {name_of(source)}: expected at most {MAX_PIXELS:,} pixels, found more "
            f"({error})."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    else:
        return
    raise InputError(f"Cannot read {name_of(source)}: {cause}.")


def _deep_layout(image: Any) -> str | None:
    """ "RGB", "RGBA" or "LA" for a 16-bit file of which Pillow would keep only 8 bits."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return None
    arguments = image.tile[0].args
    layout, _, bits = (arguments if isinstance(arguments, str) else arguments[0]).partition(";")
    return layout if layout in ("RGB", "RGBA", "LA") and bits.startswith("16") else None


def _header(image: Image.Image) -> Header:
    mode, deep = image.mode.partition(";")[0], _deep_layout(image)
    full_scale = 65535 if deep else {"I": 65535, "F": None}.get(mode, 255)
    return Header(image.height, image.width, 1 if (deep or mode) in _GREY_MODES else 3, full_scale)


def count_pixels(source: Source) -> int:
    """How many pixels decoding would make, from the header alone. Past the limit, one more."""
    try:
        with _opened(source) as image:
            return image.width * image.height
    except TooLargeError:
        return MAX_PIXELS + 1


def inspect(source: Source) -> Header:
    """Read a file's header, and its pixels only where they decide its size or colour."""
    with _opened(source) as image:
        header = _header(image)
        if image.format != "MPO" and getattr(image, "is_animated", False):
            header = header._replace(frames=2)
        # Pillow would decode a whole PNG to look for a tag that is not in its header.
        tagged = image.format != "PNG" or "exif" in image.info
        if tagged and image.getexif().get(0x0112, 1) > 4:
            ImageOps.exif_transpose(image, in_place=True)
            header = header._replace(height=image.height, width=image.width)
        if image.mode == "P":
            colours = np.asarray(image.convert("RGBA"))[..., :3]
            return header._replace(channels=1 if (colours == colours[..., :1]).all() else 3)
        return header


def _flatten(image: Image.Image, mode: str) -> Image.Image:
    """An 8-bit image in `mode`, with any transparency laid over white."""
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert(mode)


def _deep_planes(image: Any, channels: int) -> list[Image.Image]:
    """The upright channels of a 16-bit colour file, with any transparency laid over white."""
    import imagecodecs

    exif = image.getexif() if image.format == "TIFF" or "exif" in image.info else {}
    image.fp.seek(0)
    read = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode
    pixels = read(image.fp.read()).astype("float32")
    if pixels.shape[2] > 4:  # A TIFF that stores its channels one after another.
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.shape[2] in (2, 4):
        opacity = pixels[..., -1:] / 65535
        pixels = pixels[..., :-1] * opacity + 65535 * (1 - opacity)
    if pixels.shape[2] > channels:
        pixels = pixels @ np.array([[0.299], [0.587], [0.114]], "float32")  # As Pillow weighs them.
    planes = [Image.fromarray(plane.copy()) for plane in np.moveaxis(pixels, 2, 0)]
    for plane in planes:
        plane.getexif()[0x0112] = exif.get(0x0112, 1)
        ImageOps.exif_transpose(plane, in_place=True)
    return planes


def _planes(image: Image.Image, channels: int) -> list[Image.Image]:
    """The upright image, whole or channel by channel."""
    if _deep_layout(image):
        return _deep_planes(image, channels)
    ImageOps.exif_transpose(image, in_place=True)
    if _header(image).full_scale == 255:
        return [_flatten(image, "L" if channels == 1 else "RGB")]
    return [Image.fromarray(np.asarray(image).astype("float32"))]


def decode(source: Source, shape: tuple[int, int, int]) -> tuple[np.ndarray, int | None]:
    """The pixels of `source` stretched to `shape`, on their own scale, and their full scale."""
    height, width, channels = shape
    if channels not in (1, 3):
        raise InputError(
            f"Cannot read {name_of(source)}: image files give 1 or 3 channels, and this model "
            f"expects {channels}. Pass arrays or an .npz file."
        )
    with _opened(source) as image:
        full_scale = _header(image).full_scale
        # A JPEG decodes many times faster at a fraction of its size.
        image.draft(None, (4 * max(height, width),) * 2)
        planes = (
            plane.resize((width, height), Image.Resampling.BILINEAR)
            for plane in _planes(image, channels)
        )
        pixels = np.dstack([np.asarray(plane) for plane in planes])
        if not np.isfinite(pixels).all():
            raise ValueError("expected finite pixels, found NaN or infinity")
    return np.broadcast_to(pixels, shape), full_scale
