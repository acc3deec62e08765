"""How large the network and the run are, given the data and the time."""

import math

import numpy as np

from keras_dgdn.training.recipes import Recipe

_LEAST_STEPS, _MOST_PASSES, _LEAST_PASSES = 1000, 150, 5
_LEAST_CAPTION_STEPS, _LONGER_WITH_BORROWED = 400, 3
_LEAST_SPREAD_STEPS, _SPREAD_PASSES = 600, 40


def width_factor(images: int, minutes: float | None) -> int:
    """Twice the filters cost about three times as much, and need images to fill them."""
    return 2 if images >= 10_000 and (minutes or 0) >= 30 else 1


def steps(images: int, batch_size: int, usual: int) -> int:
    """The `usual` length: less for a small set, more where it would see each image too rarely."""
    per_pass = images / batch_size
    return math.ceil(
        max(min(usual, _MOST_PASSES * per_pass), _LEAST_PASSES * per_pass, _LEAST_STEPS)
    )


def after_spreading(images: int, batch_size: int, usual: int) -> int:
    """Once labels have spread to most of the images, the network has far less to find out."""
    return min(usual, max(_LEAST_SPREAD_STEPS, math.ceil(_SPREAD_PASSES * images / batch_size)))


def caption_steps(recipe: Recipe, captioned: np.ndarray, batch_size: int, borrows: bool) -> int:
    """A caption head learns its captions by heart if it sees them too often."""
    from keras_dgdn.training.batches import Mixer  # It loads Keras.

    if not (captioned.any() and recipe.caption_passes):
        return recipe.steps
    per_step = Mixer(captioned, batch_size, recipe.labeled_share, None).labeled_per_step
    passes = math.ceil(recipe.caption_passes * captioned.sum() / per_step)
    longer = _LONGER_WITH_BORROWED if borrows else 1
    return min(recipe.steps, longer * max(passes, _LEAST_CAPTION_STEPS))
