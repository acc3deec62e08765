"""The scale of a backbone's features, kept among a model's weights."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.layers.replicas import Tensor

# Features get about the spread that pixels from 0 to 1 have, so that one recipe suits both.
_CENTRE, _SPREAD = 0.5, 0.25


class FeatureScale(keras.layers.Layer):
    """Each channel's mean and deviation over the first images that a model trained on."""

    def __init__(self, channels: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.mean = self.add_weight((channels,), "zeros", trainable=False, name="mean")
        self.deviation = self.add_weight((channels,), "ones", trainable=False, name="deviation")
        self.fitted = self.add_weight((), "zeros", trainable=False, name="fitted")
        self.built = True

    def fit(self, maps: Tensor) -> None:
        """Store the scale of these maps. A channel that barely varies is not blown up."""
        rows = ops.convert_to_numpy(maps).reshape(-1, maps.shape[-1])
        deviation = rows.std(axis=0)
        self.mean.assign(rows.mean(axis=0))
        self.deviation.assign(np.maximum(deviation, 0.2 * deviation.mean() or 1.0))
        self.fitted.assign(1)

    def to_unit(self, maps: Tensor) -> Tensor:
        """The maps on the scale of pixels from 0 to 1."""
        return (maps - self.mean) * (_SPREAD / self.deviation) + _CENTRE
