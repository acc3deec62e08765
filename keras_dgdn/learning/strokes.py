"""Learning outlines from strokes, which leave most of an image unknown.

Strokes show little of the background, and nothing of each class's share of an image. So a first
model fills in the pixels that it is sure of, and the model proper learns from those too.
"""

from collections.abc import Sequence

import numpy as np

from keras_dgdn.data.images import sample
from keras_dgdn.features.depths import DepthMaps
from keras_dgdn.learning import outlines
from keras_dgdn.learning.outlines import Example, Outliner
from keras_dgdn.tracing import numpy_ops

# At most so many masks are filled in, of those that know less than this share of their pixels.
_MOST_FILLED, _SPARSE = 8, 0.5
_SURE = 0.9


def _filled(backbone: DepthMaps, model: Outliner, example: Example) -> Example:
    shares = model.outputs(numpy_ops, backbone, example.features)["shares"][0]
    guesses = np.where(shares.max(axis=0) > _SURE, shares.argmax(axis=0), -1)
    mask = np.where(example.mask >= 0, example.mask, guesses).astype("int8")
    filled = Example(backbone, example.features[0], mask, len(shares))
    filled.areas = example.areas  # Only a person's strokes say how small a true piece can be.
    return filled


def fit(backbone: DepthMaps, examples: Sequence[Example], units: np.ndarray, seed: int) -> Outliner:
    """Solve the model as `outlines.fit` does, after filling in any masks that are sparse."""
    sparse = np.flatnonzero([0 < np.mean(each.mask >= 0) < _SPARSE for each in examples])
    examples = list(examples)
    if len(sparse):
        quick = outlines.QUICK._replace(centrings=outlines.Budget().centrings)
        first = outlines.fit(backbone, examples, units, seed, quick)
        for row in sample(sparse, _MOST_FILLED):
            examples[row] = _filled(backbone, first, examples[row])
    return outlines.fit(backbone, examples, units, seed)
