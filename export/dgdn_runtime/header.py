"""What an image file holds, as far as can be told without decoding it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Shape = tuple[int, int, int]


class Header(NamedTuple):
    """`full_scale` is the value of white, and None for float pixels."""

    height: int
    width: int
    channels: int
    full_scale: int | None
    frames: int = 1  # 2 stands for several.


class Extent(NamedTuple):
    """How much work a file is. Three channels count as one pixel. `frames` is a header's."""

    pixels: int
    longest_side: int
    frames: int


class Scientific(NamedTuple):
    """A TIFF or DICOM file.

    Attributes:
        pixels: Gives it upright and channels last, with NaN for no data.
        values: How many values decoding makes.
        patient: A hash of the patient's ID.
        settled: Gives the file again, where a look at its pixels must decide its channels.
    """

    header: Header
    pixels: Callable[[], np.ndarray]
    values: int
    patient: str | None = None
    settled: "Callable[[], Scientific] | None" = None
