"""Finding several photos of one part, where no group says which they are.

A mixture that has learned one such photo finds the others familiar. If they were held out from each
other, the threshold would be far too low for a new part. What the common looks leave unexplained is
a part's own grain, and two photos of one part share it.
"""

import numpy as np
from scipy.sparse import csgraph

from keras_dgdn.learning.modes import Modes

# Two images are twins from the first of these likenesses at which no group gets too large a share.
_LIKENESSES, _LARGEST_SHARE = (0.45, 0.6, 0.75, 0.9), 0.25
_PLACES, _DIRECTIONS = 256, 32


def grain(common: Modes, patches: np.ndarray) -> np.ndarray:
    """Give what the modes leave unexplained of some images' patches, in short."""
    rest = common.unexplained(patches[:, :: (patches.shape[1] // _PLACES) | 1])
    return rest @ np.random.default_rng(0).standard_normal((rest.shape[2], _DIRECTIONS), "float32")


def joined(units: np.ndarray, grains: np.ndarray) -> np.ndarray:
    """Give the images' groups, with those joined that hold twins."""
    grains = grains - grains.mean(axis=0)
    rows = (grains / (np.linalg.norm(grains, axis=2, keepdims=True) + 1e-6)).reshape(len(units), -1)
    likeness, together = rows @ rows.T / grains.shape[1], units[:, None] == units
    for least in _LIKENESSES:
        found = csgraph.connected_components(together | (likeness >= least))[1]
        if np.bincount(found).max() <= max(_LARGEST_SHARE * len(units), together.sum(1).max()):
            return found
    return units
