"""What an image file holds, as far as can be told without decoding it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Header(NamedTuple):
    """`full_scale` is the value of white, and None for float pixels."""

    height: int
    width: int
    channels: int
    full_scale: int | None
    frames: int = 1  # 2 stands for several.


class Scientific(NamedTuple):
    """A TIFF or DICOM file. `pixels` gives it upright and channels last, with NaN for no data."""

    header: Header
    pixels: Callable[[], np.ndarray]
    # How many values decoding makes, which is more than the header says if it takes all frames.
    values: int
    patient: str | None = None
