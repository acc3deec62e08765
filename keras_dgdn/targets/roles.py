"""What the labels say about which images the density should learn from."""

from collections.abc import Sequence

import numpy as np

from keras_dgdn.data.images import UNLABELED
from keras_dgdn.data.names import NORMAL, key

# An image is meant to be good, has no label, or is known to be something else.
GOOD, UNKNOWN, OTHER = range(3)
# With fewer good labels than this, a classifier's density learns from all the images alike.
LEAST_GOOD = 8


def good_class(names: Sequence[str], y: np.ndarray) -> int | None:
    """Give the number of a classifier's one class of good images, if that has enough labels."""
    found = [number for number, name in enumerate(names) if key(name) in NORMAL]
    if len(found) == 1 and y.ndim == 1 and np.sum(y == found[0]) >= LEAST_GOOD:
        return found[0]
    return None


def of_images(count: int, names: Sequence[str], y: np.ndarray | None) -> np.ndarray | None:
    """Give each image's role, or None for a classifier without such a class.

    For a model without classes, all the images are meant to be good.
    """
    if not names:
        return np.full(count, GOOD)
    if y is None or (good := good_class(names, y)) is None:
        return None
    return np.select([y == good, y == UNLABELED], [GOOD, UNKNOWN], OTHER)
