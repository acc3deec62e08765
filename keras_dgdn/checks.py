"""Checks of the numbers and shapes that a caller passes."""

import math
import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError


def refuse_idle(given: object, flag: str, where: str) -> None:
    """Refuse a flag, if it was `given`, that would change nothing. `where` says in which case."""
    if given:
        raise InputError(f"Expected no {flag} {where}, since it would change nothing.")


def check_output(path: Path | None, overwrite: bool, *suffixes: str, flag: str = "--out") -> None:
    """Refuse a file to write that is of the wrong kind, or that may hold somebody's work."""
    refuse_idle(overwrite and not path, "--overwrite", f"without {flag}")
    if path and path.suffix.lower() not in suffixes:
        raise InputError(f"Expected a name that ends in {' or '.join(suffixes)}. Found: {path}.")
    if path and path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another {flag}, or pass --overwrite.")


def check_whole(value: Any, name: str, least: int, most: int | None = None) -> int:
    """`value`, if it is a whole number within these bounds."""
    if isinstance(value, numbers.Integral) and least <= int(value) <= (most or int(value)):
        return int(value)
    bounds = f" from {least} to {most}" if most else f", {least} or more"
    raise InputError(f"Expected `{name}` to be a whole number{bounds}. Found: {value!r}.")


def check_shape(image_shape: Any) -> tuple[int, int, int]:
    """`image_shape`, if it is a height, a width and a number of channels."""
    shape = tuple(image_shape) if isinstance(image_shape, Sequence) else ()
    if len(shape) != 3 or not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in shape):
        raise InputError(
            "Expected `image_shape` to be (height, width, channels), such as (28, 28, 1). "
            f"Found: {image_shape!r}."
        )
    return int(shape[0]), int(shape[1]), int(shape[2])


def check_codes(codes: Any, size: int) -> np.ndarray:
    """`codes` in float32, if they are finite rows of this size."""
    array = np.asarray(codes)
    usable = array.dtype.kind in "iuf" and array.size and np.isfinite(array).all()
    if not usable or array.shape[1:] != (size,):
        raise InputError(
            f"Expected finite codes of shape (n, {size}). Found {array.dtype} of {array.shape}."
        )
    return array.astype("float32")


def check_lengths(**lengths: float | None) -> None:
    """Refuse lengths that are not positive, and two at once."""
    given = {name: value for name, value in lengths.items() if value is not None}
    for name, value in given.items():
        kind = numbers.Real if name == "minutes" else numbers.Integral
        if not isinstance(value, kind) or not 0 < value < math.inf:
            whole = "" if name == "minutes" else " whole"
            raise InputError(f"Expected `{name}` to be a positive{whole} number. Found: {value!r}.")
    if len(given.keys() & {"epochs", "steps", "minutes"}) > 1:
        raise InputError(f"Expected one of `epochs`, `steps` and `minutes`. Found: {given}.")
