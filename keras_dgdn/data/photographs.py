"""Whether images look like photographs, on which a pretrained backbone does far better."""

import numpy as np

from keras_dgdn.data.images import ImageSet, sample

ADVICE = (
    "These look like photographs, on which a pretrained backbone is usually far more accurate. "
    "Pass --backbone hf://facebook/dinov2-small, which downloads 88 MB."
)


def look_like_photographs(data: ImageSet) -> bool:
    """Most are in colour, without the flat areas of drawings or the grain of noise."""
    height, width, channels = data.image_shape
    if channels != 3 or min(height, width) < 16:
        return False
    scale = data.preprocessing
    x = scale.to_unit(data.train.x[sample(np.arange(len(data.train.y)), 64)])
    steps, axes = np.diff(x, axis=2), (1, 2, 3)
    coloured = np.ptp(x, axis=3).mean(axis=(1, 2)) > 0.02
    shaded = (steps == 0).mean(axis=axes) < 0.5
    smooth = np.square(steps).mean(axis=axes) < 0.6 * x.var(axis=(1, 2)).mean(axis=1)
    return bool((coloured & shaded & smooth).mean() > 0.5)
