"""The shape that a folder's files are resized to."""

import dataclasses
import math
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.decoding import READER
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.checks import check_whole
from keras_dgdn.options import MAX_SIDE, Options

# Larger images are scaled down until their longer side is this, unless a size is given.
DEFAULT_SIDE = 64
# Most backbones are made for this size. A larger image is cut into windows of about this side.
WINDOW = 224
# For a backbone, the longer side of small files is rounded up to one of these.
_SMALL_SIDES = (32, 64, 112, 168, WINDOW)
# Counts and outlines are clearly better from finer patches.
_FOR_NUMBERS, _FOR_OUTLINES = 2 * WINDOW, 512


@dataclasses.dataclass(frozen=True)
class Resizing:
    """The one rule by which `check`, `train` and `read_images` choose a shape.

    Attributes:
        size: The longer side that the user asked for, if any.
        minutes: The time that training may take, if it is limited.
        backbone: Whether the images are for a backbone.
        windows: Whether those are fitted to the backbone's windows, and not to their median shape.
        reader: The version of the rules for reading. The first also finds only exact copies.
        region: The picture that says which places count, if any.
        largest: For numbers and outlines, the longer side up to which files keep their own shape.
    """

    size: int | None = None
    minutes: float | None = None
    backbone: bool = False
    windows: bool = True
    reader: int = READER
    region: Any = None
    largest: int | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            check_whole(self.size, "size", 1, MAX_SIDE)

    @classmethod
    def of(cls, options: Options) -> "Resizing":
        """Give the rule for these options."""
        backbone = options.backbone is not None and options.backbone != "none"
        rules = options.windows, options.reader, options.region
        largest = (
            _FOR_OUTLINES if options.masks else _FOR_NUMBERS if options.number_column else None
        )
        return cls(options.size, options.minutes, backbone, *rules, largest)

    def require_none(self, given: str) -> None:
        """Refuse a size where `given` has fixed the shape already."""
        if self.size is not None:
            raise InputError(f"Expected no size with {given}, which sets the images' shape.")

    def _usual_side(self) -> int:
        """Time per step grows with the pixels, so a short run gets smaller images."""
        if self.largest or self.backbone:
            return self.largest or WINDOW
        if self.minutes is None:
            return DEFAULT_SIDE
        return 32 if self.minutes < 3 else DEFAULT_SIDE if self.minutes < 30 else 2 * DEFAULT_SIDE

    def _in_windows(self, height: int, width: int) -> tuple[int, int]:
        """A grid of square windows, which stays the same when a few files move the median."""
        long, short = max(height, width), min(height, width)
        if self.size:
            side = self.size
        elif long <= WINDOW:
            side = next(each for each in _SMALL_SIDES if each >= long)
        else:  # A long image gets a window for each time that its shorter side fits in it.
            windows = min(int(long / short + 0.1), math.ceil(long / WINDOW), MAX_SIDE // WINDOW)
            side = WINDOW * windows
        along = math.ceil(side / WINDOW)
        other = round(side * max(1, round(along * short / long)) / along)
        return (side, other) if height > width else (other, side)

    def shape(self, typical: Shape, usual: bool = False) -> Shape:
        """The shape for files whose median height and width, and most channels, are `typical`.

        It is `usual` if most of the files have just that height and width.
        """
        height, width, channels = typical
        if self.backbone and self.windows and not self.largest:
            as_they_are = usual and not self.size and max(height, width) <= WINDOW
            return typical if as_they_are else (*self._in_windows(height, width), channels)
        factor = (self.size or min(self._usual_side(), max(height, width))) / max(height, width)
        return max(1, round(height * factor)), max(1, round(width * factor)), channels

    def loses_detail(self, typical: Shape) -> bool:
        """Whether such files are shrunk only because they are not read for a backbone."""
        return (
            not (self.size or self.backbone or self.largest)
            and max(typical[:2]) > self._usual_side()
        )
