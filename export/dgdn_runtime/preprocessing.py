"""The pixels that a model takes. Training and serving share this, so both see the same ones."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from dgdn_runtime import counted, decoding
from dgdn_runtime.errors import InputError
from dgdn_runtime.header import Shape as Shape


def as_images(images: Any, shape: Shape) -> np.ndarray:
    """`images` as an (n, *shape) array of numbers. Grey images may lack the channel axis."""
    expected = f"Expected images as an array of shape (n, {', '.join(map(str, shape))})"
    try:
        array = np.asarray(images)
    except ValueError:
        raise InputError(f"{expected}. Found images of several shapes.") from None
    if array.dtype.kind not in "buif":
        raise InputError(f"{expected} that holds numbers. Found: {array.dtype}.")
    if shape[2] == 1 and array.shape[1:] == shape[:2]:
        array = array[..., None]
    if array.shape[1:] != shape:
        raise InputError(f"{expected}. Found shape {array.shape}.")
    if not len(array):
        raise InputError(f"{expected}. Found no images.")
    return array


def _chunks(images: np.ndarray) -> Iterator[np.ndarray]:
    """Pieces small enough that a temporary copy of one costs little memory."""
    size = max(1, 2**22 // images[0].size)
    return (images[start : start + size] for start in range(0, len(images), size))


def _extremes(images: np.ndarray) -> tuple[float, float]:
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        first = next(i for i, image in enumerate(images) if not np.isfinite(image).all())
        raise InputError(f"Expected finite pixels. Found NaN or infinity in image {first}.")
    return low, high


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The shape and scale of a model's input.

    Attributes:
        image_shape: (height, width, channels).
        low: The pixel value that the model sees as black.
        high: The pixel value that the model sees as white.
        full_scale: The largest value of the training images' type, such as 255, or 1 for pixels
            from 0 to 1. A file of another depth is scaled to it. None for other float pixels.
        ranges: Each channel's own `low` and `high`, unless the images are grey or ordinary RGB.
        reader: The version of the rules by which files are read.
        region: The places that count, as `counted` encodes them, or nothing if all do. The others
            are made black.
    """

    image_shape: Shape
    low: float = 0.0
    high: float = 255.0
    full_scale: float | None = 255.0
    # The names of cache files come from the repr, and stored models hold those names.
    ranges: tuple[tuple[float, float], ...] = dataclasses.field(default=(), repr=False)
    reader: int = dataclasses.field(default=decoding.READER, repr=False)
    region: str = dataclasses.field(default="", repr=False)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Preprocessing":
        """Read the fields as a file holds them. Raises `ValueError` or `TypeError`."""
        found = dataclasses.replace(
            cls(**fields),
            image_shape=tuple(fields["image_shape"]),
            ranges=tuple((float(low), float(high)) for low, high in fields.get("ranges", ())),
            reader=int(fields.get("reader", 1)),
        )
        if [isinstance(side, int) and side > 0 for side in found.image_shape] != [True] * 3:
            raise ValueError("the images' shape is not three whole numbers")
        if not (0 < found.high - found.low < np.inf and 0 < (found.full_scale or 1) < np.inf):
            raise ValueError("the pixels have no range")
        if len(found.ranges) not in (0, found.image_shape[2]):
            raise ValueError("the ranges are not those of the channels")
        if found.region:
            counted.inside(str(found.region), (1, 1))
        return found

    @classmethod
    def spanning(cls, shape: Shape, high: float, full_scale: float) -> "Preprocessing":
        """From zero to full scale. 8-bit masks and very dark images keep their contrast."""
        dark = full_scale == 255 and 0 < high < 32
        return cls(shape, 0.0, high if dark else full_scale, full_scale)

    def with_ranges(self, lows: Any, highs: Any) -> "Preprocessing":
        """The same, with these least and largest values for each channel, if it needs its own."""
        channels = self.image_shape[2]
        if channels == 1 or (channels == 3 and self.full_scale in (1, 255)) or self.reader < 2:
            return self
        pairs = zip(*np.nan_to_num(np.array([lows, highs], "float32")).tolist(), strict=True)
        ranges = tuple((low, high if high > low else low + max(1, abs(low))) for low, high in pairs)
        return dataclasses.replace(self, ranges=ranges)

    @classmethod
    def fit(cls, images: np.ndarray, reader: int = decoding.READER) -> "Preprocessing":
        """Find the scale of (n, height, width, channels) training images."""
        overall = dataclasses.replace(cls._overall(images), reader=reader)
        if images.shape[3] == 1 or (images.shape[3] == 3 and images.dtype == np.uint8):
            return overall
        return overall.with_ranges(images.min(axis=(0, 1, 2)), images.max(axis=(0, 1, 2)))

    @classmethod
    def _overall(cls, images: np.ndarray) -> "Preprocessing":
        shape, (low, high) = images.shape[1:], _extremes(images)
        if images.dtype != np.uint8 and low >= 0 and high <= 1:
            return cls.spanning(shape, high, 1.0)
        whole = images.dtype.kind != "f" or all((c == np.rint(c)).all() for c in _chunks(images))
        if whole and low >= 0 and high <= 255 and images.dtype != np.uint16:
            return cls.spanning(shape, high, 255.0)
        return cls(shape, low, high if high > low else low + 1, 65535.0 if whole else None)

    @property
    def dtype(self) -> str:
        """The type of the ONNX file's input."""
        return "uint8" if self.full_scale == 255 else "float32"

    @property
    def bounds(self) -> tuple[Any, Any]:
        """Black and white: two numbers, or two arrays with a value for each channel."""
        return tuple(np.array(self.ranges, "float32").T) or (self.low, self.high)

    def to_unit(self, pixels: np.ndarray) -> np.ndarray:
        """Raw pixels on the scale of 0 to 1."""
        black, white = self.bounds
        return (pixels.astype("float32") - black) / (white - black)

    def to_raw(self, unit: Any) -> np.ndarray:
        """The inverse of `to_unit`."""
        black, white = self.bounds
        return black + unit * (white - black)

    def filled(self, pixels: np.ndarray) -> np.ndarray:
        """The pixels, with black where there is no data."""
        if pixels.dtype.kind != "f" or not (gaps := np.isnan(pixels)).any():
            return pixels
        return np.where(gaps, self.bounds[0], pixels)

    def masked(self, pixels: np.ndarray) -> np.ndarray:
        """Give images of this shape with black outside any `region`."""
        if not self.region:
            return pixels
        inside = counted.inside(self.region, self.image_shape[:2])[..., None]
        return np.where(inside, pixels, np.asarray(self.bounds[0]).astype(pixels.dtype))

    def check(self, images: Any) -> np.ndarray:
        """`images` as an array, unless they have another shape or are plainly on another scale."""
        return self.masked(self._on_this_scale(as_images(images, self.image_shape)))

    def _on_this_scale(self, array: np.ndarray) -> np.ndarray:
        if array.dtype == np.uint8 and self.full_scale == 255:
            return array
        if (deep := (self.full_scale or 0) > 255) and array.dtype == np.uint8:
            return self._from_depth(array, 255, "An array")
        low, high = _extremes(array)
        span = self.high - self.low
        too_small = span >= 16 and array.dtype.kind == "f" and low >= 0 and 0 < high <= 1
        too_small |= span >= 16 and self.low >= 0 and -4 < low < 0 and high < 4
        too_large = high > self.high + 8 * span or low < self.low - 8 * span
        if self.full_scale == 255:
            too_large = high > 2 * 255 or low < -255
        elif deep:  # Its range is only what the training set happened to span.
            too_large = False
        if too_small or too_large:
            raise InputError(
                f"Expected pixels from {self.low:g} to {self.high:g}, the scale that the model was "
                f"trained on. Found pixels from {low:g} to {high:g}."
            )
        return array

    def cast(self, pixels: np.ndarray) -> np.ndarray:
        """`pixels` in the type of the ONNX file's input."""
        if self.dtype == "uint8" and pixels.dtype != np.uint8:
            pixels = np.clip(np.rint(np.nan_to_num(pixels.astype("float32"))), 0, 255)
        return np.ascontiguousarray(pixels, self.dtype)

    def read(self, source: decoding.Source) -> np.ndarray:
        """The (height, width, channels) array that the model takes for an image file."""
        return self.masked(self.filled(self.read_with_gaps(source)))

    def read_with_gaps(self, source: decoding.Source) -> np.ndarray:
        """As `read`, but float pixels are NaN where the file has no data."""
        pixels, full_scale = decoding.decode(source, self.image_shape, self.reader)
        if full_scale == self.full_scale:
            return self.cast(pixels)
        name = decoding.name_of(source)
        if full_scale is None and not (np.nanmin(pixels) >= 0 and np.nanmax(pixels) <= 1):
            try:
                self.check(self.filled(pixels)[None])
                return self.cast(pixels)
            except InputError as error:
                raise InputError(f"Cannot use {name}, whose pixels are floats. {error}") from None
        return self._from_depth(pixels, full_scale, name)

    def _from_depth(self, pixels: np.ndarray, full_scale: int | None, name: str) -> np.ndarray:
        """Pixels of another bit depth, with their full scale mapped to the model's."""
        black, white = (0, self.full_scale) if self.full_scale else (self.low, self.high)
        scaled = black + pixels * np.float32((white - black) / (full_scale or 1))
        if (
            np.ptp(pixels)
            and np.ptp(scaled.clip(self.low, self.high)) < (self.high - self.low) / 50
        ):
            warnings.warn(
                f"{name} has another bit depth than the training images, and is nearly blank on "
                "their scale.",
                stacklevel=2,
            )
        return self.cast(scaled)
