"""How large the images, the network and the run are, given the data and the time."""

import math

from keras_dgdn.data.pixels import DEFAULT_SIDE

_LEAST_STEPS, _MOST_PASSES, _LEAST_PASSES = 1000, 150, 5


def longest_side(minutes: float | None) -> int:
    """Time per step grows with the pixels, so a short run gets smaller images."""
    if minutes is None:
        return DEFAULT_SIDE
    return 32 if minutes < 3 else DEFAULT_SIDE if minutes < 30 else 2 * DEFAULT_SIDE


def width_factor(images: int, minutes: float | None) -> int:
    """Twice the filters cost about three times as much, and need images to fill them."""
    return 2 if images >= 10_000 and (minutes or 0) >= 30 else 1


def steps(images: int, batch_size: int, usual: int) -> int:
    """The `usual` length: less for a small set, more where it would see each image too rarely."""
    per_pass = images / batch_size
    return math.ceil(
        max(min(usual, _MOST_PASSES * per_pass), _LEAST_PASSES * per_pass, _LEAST_STEPS)
    )
