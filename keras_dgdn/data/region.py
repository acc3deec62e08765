"""The picture of `--region`, which is white where an image counts."""

import os
from typing import Any

import numpy as np

from dgdn_runtime import InputError, counted, decoding
from dgdn_runtime.preprocessing import Preprocessing, Shape
from keras_dgdn.data.source import as_path

# A model keeps the picture at up to this side. Its shape may differ so much from the images'.
_SIDE, _STRETCH = 512, 1.1


def read(given: Any, like: Preprocessing | None) -> str:
    """Give the places that count, as a model stores them, or nothing if no picture is given."""
    if given is None:
        return ""
    if like:
        raise InputError("Expected no --region with an earlier model, which reads the images.")
    header = decoding.inspect(path := os.fspath(as_path(given, "region")))
    factor = min(1, _SIDE / max(header[:2]))
    height, width = (max(1, round(side * factor)) for side in header[:2])
    depth = header.full_scale
    grey = Preprocessing((height, width, 1), 0.0, depth or 1.0, depth).read(path)[..., 0]
    # Some programs save a mask as 0 and 1, so white is whatever is the lighter.
    if (lightest := float(grey.max())) == (darkest := float(grey.min())):
        raise InputError(
            f"Expected {path} to be white where the images count, and black elsewhere. Found one "
            "colour. A transparent place is read as white."
        )
    return counted.encode(grey > (lightest + darkest) / 2)


def fitting(places: str, typical: Shape, given: Any) -> str:
    """Give the places back, unless they were drawn for images of another shape."""
    height, width = map(int, places.split(" ")[:2])
    if abs(np.log(height / width * typical[1] / typical[0])) > np.log(_STRETCH):
        raise InputError(
            f"Expected {given} to have the images' shape, which is {typical[1]} wide and "
            f"{typical[0]} high. Found one that is {width / height:.2f} times as wide as high."
        )
    return places
