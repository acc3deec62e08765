"""Image files to upright arrays of one size and one channel layout."""

import contextlib
import io
import math
import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dgdn_runtime import colours, dicom, tiff
from dgdn_runtime.errors import InputError
from dgdn_runtime.header import Extent, Header, Scientific, Shape
from dgdn_runtime.origin import Origin, of_photo

Source = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image

# A model stores the version that it was trained with. The first left every TIFF file to Pillow. The
# first two decoded a large JPEG at a fraction of its size, which other programs do not repeat.
# They ignored colour profiles, pyramids and DICOM's `BitsStored`, and trusted a tag of alpha.
READER = 3
MAX_PIXELS = 250_000_000
# Pillow's own limit is below what a 200-megapixel phone writes.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

# Other formats stay closed: Pillow hands some of them to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_GREY_MODES = ("1", "L", "LA", "La", "I", "F")
_LUMINANCE = np.array([[0.299], [0.587], [0.114]], "float32")  # As Pillow weighs the colours.


class TooLargeError(InputError):
    """An image has more than `MAX_PIXELS`."""


def name_of(source: Source) -> str:
    """How a message refers to `source`."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"


def _identify(file: IO[bytes], reader: int, wanted: Shape | None) -> Image.Image | Scientific:
    file = file if file.seekable() else io.BytesIO(file.read())
    file.seek(0)
    start = file.read(132)
    file.seek(0)
    if dicom.is_dicom(start):
        return dicom.open_dicom(file, reader)
    if start.startswith(b"PK\x03\x04"):
        raise ValueError("expected an image, found a zip file. Unpack it, and name the folder")
    if (
        reader > 1
        and start[:4] in tiff.SIGNATURES
        and (found := tiff.open_tiff(file, reader, wanted))
    ):
        return found
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        import pi_heif  # Slow to import, and few files need it.

        file.seek(0)
        if not pi_heif.is_supported(file):
            raise
        return pi_heif.HeifImageFile(file)


def _pixels_in(image: Image.Image | Scientific) -> int:
    """Three channels count as one pixel."""
    if isinstance(image, Scientific):
        return image.values // min(3, image.header.channels)
    return image.width * image.height


@contextlib.contextmanager
def _explained(source: Source) -> Iterator[None]:
    """Whatever goes wrong in reading `source` becomes an `InputError`."""
    try:
        yield
    except UnidentifiedImageError:
        kinds = ", ".join(_FORMATS)
        cause = f"expected one of {kinds}, HEIC or DICOM, found an empty or other file"
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise TooLargeError(
            f"Cannot read {name_of(source)}: expected at most {MAX_PIXELS:,} pixels, found more "
            f"({error})."
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # Several libraries read these files, and each fails in many ways.
        cause = " ".join((getattr(error, "strerror", None) or str(error)).split()).rstrip(".")
        if isinstance(error, LookupError | AttributeError | TypeError):
            cause = f"the file is damaged ({cause})"
    else:
        return
    raise InputError(f"Cannot read {name_of(source)}: {cause}.")


@contextlib.contextmanager
def _opened(
    source: Source, reader: int = READER, wanted: Shape | None = None, settled: bool = True
) -> Iterator[Image.Image | Scientific]:
    """The first frame of `source`. Unless it is to be `settled`, none of its pixels are decoded."""
    with _explained(source), contextlib.ExitStack() as stack:
        if isinstance(source, Image.Image):
            image: Image.Image | Scientific = source.copy()  # Reading turns it in place.
        elif isinstance(source, str | os.PathLike):
            image = _identify(stack.enter_context(open(source, "rb")), reader, wanted)
        else:
            file = io.BytesIO(source) if isinstance(source, bytes) else source
            image = _identify(file, reader, wanted)
        if _pixels_in(image) > MAX_PIXELS:
            raise Image.DecompressionBombError(f"{_pixels_in(image):,}")
        yield (
            image.settled()
            if settled and isinstance(image, Scientific) and image.settled
            else image
        )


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


def _frames(image: Image.Image) -> int:
    return 1 + (image.format != "MPO" and bool(getattr(image, "is_animated", False)))


def extent(source: Source, shape: Shape, reader: int = READER) -> Extent:
    """Say, from the header alone, what decoding a file to this shape would take."""
    with _opened(source, reader, shape, settled=False) as image:
        if isinstance(image, Scientific):
            header = image.header
            # A pyramid's level has fewer values than its header, and shorter sides.
            share = min(1, image.values / max(1, math.prod(header[:3]))) ** 0.5
            return Extent(_pixels_in(image), round(share * max(header[:2])), header.frames)
        return Extent(_pixels_in(image), max(image.size), _frames(image))


def has_more_pages(data: bytes, most: int, reader: int) -> bool:
    """Say whether a file is a TIFF of more than so many pages, which is slow even to look at."""
    with _explained(data):
        return data[:4] in tiff.SIGNATURES and tiff.has_more_pages(io.BytesIO(data), most, reader)


def as_stored(source: Source) -> tuple[Image.Image, bool]:
    """Give an upright picture with its own numbers and palette, and say if it is a JPEG."""
    with _opened(source, reader=1) as image:
        if isinstance(image, Scientific):
            return Image.fromarray(
                np.nan_to_num(image.pixels()[..., 0], nan=-1).astype("int32")
            ), False
        return ImageOps.exif_transpose(image), image.format in ("JPEG", "MPO")


def origin(source: Source) -> Origin:
    """A DICOM file's patient, or a photo's camera and time."""
    with _opened(source, settled=False) as image:
        return Origin(image.patient) if isinstance(image, Scientific) else of_photo(image)


def inspect(source: Source, reader: int = READER) -> Header:
    """Read a file's header, and its pixels only where they decide its size or colour."""
    with _opened(source, reader) as image:
        if isinstance(image, Scientific):
            return image.header
        header = _header(image)._replace(frames=_frames(image))
        # Pillow would decode a whole PNG to look for a tag that is not in its header.
        tagged = image.format != "PNG" or "exif" in image.info
        if tagged and image.getexif().get(0x0112, 1) > 4:
            ImageOps.exif_transpose(image, in_place=True)
            header = header._replace(height=image.height, width=image.width)
        if image.mode == "P":
            shown = np.asarray(image.convert("RGBA"))[..., :3]
            return header._replace(channels=1 if (shown == shown[..., :1]).all() else 3)
        return header


def _flatten(image: Image.Image, mode: str) -> Image.Image:
    """An 8-bit image in `mode`, with any transparency laid over white."""
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert(mode)


def _deep_planes(image: Any, channels: int, profile: object) -> list[Image.Image]:
    """The upright channels of a 16-bit colour file, with any transparency laid over white."""
    import imagecodecs

    exif = image.getexif() if image.format == "TIFF" or "exif" in image.info else {}
    image.fp.seek(0)
    read = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode
    stored = read(image.fp.read())
    if stored.shape[2] > 4:  # A TIFF that stores its channels one after another.
        stored = np.moveaxis(stored, 0, 2)
    pixels = stored.astype("float32")
    pixels[..., :3] = colours.in_srgb(stored[..., :3], profile)
    if pixels.shape[2] in (2, 4):
        opacity = pixels[..., -1:] / 65535
        pixels = pixels[..., :-1] * opacity + 65535 * (1 - opacity)
    if pixels.shape[2] > channels:
        pixels = pixels @ _LUMINANCE
    planes = [Image.fromarray(plane.copy()) for plane in np.moveaxis(pixels, 2, 0)]
    for plane in planes:
        plane.getexif()[0x0112] = exif.get(0x0112, 1)
        ImageOps.exif_transpose(plane, in_place=True)
    return planes


def _planes(image: Image.Image, channels: int, reader: int) -> list[Image.Image]:
    """The upright image, whole or channel by channel."""
    if _deep_layout(image):
        return _deep_planes(image, channels, reader > 2 and image.info.get("icc_profile"))
    ImageOps.exif_transpose(image, in_place=True)
    if _header(image).full_scale == 255:
        if reader > 2 and _header(image).channels == 3:
            image = colours.picture_in_srgb(image)
        return [_flatten(image, "L" if channels == 1 else "RGB")]
    return [Image.fromarray(np.asarray(image).astype("float32"))]


def _resized(plane: Image.Image, shape: Shape) -> np.ndarray:
    """Stretch one side and then the other, in the order that Pillow 13 and every export take.

    Each pass rounds, so the order matters, and Pillow's own differs between its versions.
    """
    height, width = shape[:2]
    tall = plane.height - height > max(0, 2 * (plane.width - width))
    for size in ((plane.width, height) if tall else (width, plane.height), (width, height)):
        plane = plane if size == plane.size else plane.resize(size, Image.Resampling.BILINEAR)
    return np.asarray(plane)


def _with_gaps(plane: np.ndarray, shape: Shape) -> np.ndarray:
    """One channel, resized. A new pixel is NaN where most of the old ones were."""
    if plane.dtype == np.uint8:
        return _resized(Image.fromarray(plane), shape)
    plane = plane.astype("float32")
    if (known := np.isfinite(plane)).all():
        return _resized(Image.fromarray(plane), shape)
    plane[~known] = 0
    sums, shares = (_resized(Image.fromarray(a), shape) for a in (plane, known.astype("float32")))
    return np.where(shares > 0.5, sums / shares.clip(0.5), np.float32("nan"))


def _require_channels(found: int, wanted: int) -> None:
    if found != wanted and not {found, wanted} <= {1, 3}:
        raise ValueError(f"expected an image of {wanted} channels, found {found}")


def _of_scientific(image: Scientific, shape: Shape) -> np.ndarray:
    _require_channels(image.header.channels, shape[2])
    pixels = np.dstack([_with_gaps(plane, shape) for plane in np.moveaxis(image.pixels(), 2, 0)])
    if np.isnan(pixels).all():
        raise ValueError("expected some data, found only NaN or the mark for no data")
    return pixels @ _LUMINANCE if pixels.shape[2] > shape[2] else pixels


def decode(source: Source, shape: Shape, reader: int = READER) -> tuple[np.ndarray, int | None]:
    """The pixels of `source` stretched to `shape`, on their own scale, and their full scale.

    Where a scientific file has no data, they are NaN.
    """
    with _opened(source, reader, shape) as image:
        if isinstance(image, Scientific):
            return np.broadcast_to(_of_scientific(image, shape), shape), image.header.full_scale
        header = _header(image)
        _require_channels(header.channels, shape[2])
        if reader < 3:
            image.draft(None, (4 * max(shape[:2]),) * 2)
        pixels = np.dstack([_resized(plane, shape) for plane in _planes(image, shape[2], reader)])
        if not np.isfinite(pixels).all():
            raise ValueError("expected finite pixels, found NaN or infinity")
    return np.broadcast_to(pixels, shape), header.full_scale
