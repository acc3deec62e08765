"""Setting the limits of what is usual in an image's pixels, from the training images."""

import math
from typing import Any

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.usual import UsualPixels, measure
from keras_dgdn.data.images import sample

# From 200 to 2,000 images are measured, to give about the first of these counts of pixel values.
_ALL_VALUES, _BATCH_VALUES = 2**25, 2**20
# This share at each end is left out, so that a few bad frames in training do not become usual.
_TRIMMED = 0.005
# The limits lie beyond the rest by this fixed margin and by so many standard deviations. The last
# number is divided by the count of images, since a few of them show only a part of the range.
_MARGIN, _DEVIATIONS, _MORE_DEVIATIONS = 0.1, 0.4, 14


def fit(images: Any, scale: Preprocessing) -> UsualPixels:
    """Give the limits for some training images, as raw pixels that can be indexed by rows."""
    values = math.prod(scale.image_shape)
    rows = sample(np.arange(len(images)), min(max(_ALL_VALUES // values, 200), 2000))
    size = max(1, _BATCH_VALUES // values)
    batches = np.split(rows, range(size, len(rows), size))
    found = np.concatenate([measure(scale.to_unit(images[batch])) for batch in batches])
    low, high = np.quantile(found, [_TRIMMED, 1 - _TRIMMED], axis=0, method="nearest")
    spread = found.clip(low, high).std(axis=0)
    margin = _MARGIN + spread * (_DEVIATIONS + _MORE_DEVIATIONS / len(rows))
    # However wide the margin, a limit goes only halfway to the values of a black frame, some of
    # which noise has too.
    room = low - measure(np.zeros((1, *scale.image_shape), "float32"))[0]
    below = np.minimum(margin, np.maximum(room / 2, _MARGIN))
    return UsualPixels(tuple((low - below).tolist()), tuple((high + margin).tolist()))
