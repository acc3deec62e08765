"""The scale of the training pixels, kept among a model's weights."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import counted
from dgdn_runtime.decoding import READER
from dgdn_runtime.preprocessing import Preprocessing, Shape
from keras_dgdn import migrating
from keras_dgdn.layers.replicas import Tensor


class PixelScale(keras.layers.Layer):
    """Holds a `Preprocessing`, so that weight files carry it too.

    The channels' ranges and the region are no variables, since stored checkpoints list those by
    their position. So `on_ranges` is called when they change, and must drop any traced function.
    """

    def __init__(self, image_shape: Shape, on_ranges: Callable[[], None], **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.image_shape, self._on_ranges = image_shape, on_ranges
        self._ranges, self._reader = np.zeros((0, 2)), READER
        self._region = ""
        start = {"low": 0, "high": 255, "full_scale": 255, "fitted": 0}
        self.low, self.high, self.full_scale, self.fitted = (
            self.add_weight(
                (), keras.initializers.Constant(value), trainable=False, autocast=False, name=name
            )
            for name, value in start.items()
        )
        self.built = True

    def ranges(self) -> tuple[tuple[float, float], ...]:
        """Each channel's own black and white, if it has any."""
        return tuple((low, high) for low, high in self._ranges.tolist())

    def _set_others(self, ranges: Any, reader: Any, region: str) -> None:
        before, self._region = (self.ranges(), self._region), region
        self._ranges, self._reader = np.reshape(ranges, (-1, 2)), int(reader)
        if (self.ranges(), region) != before:
            self._on_ranges()

    def get(self) -> Preprocessing:
        """The stored scale; 0 to 255 until one is set."""
        low, high, full_scale = (float(v.numpy()) for v in (self.low, self.high, self.full_scale))
        others = self.ranges(), self._reader, self._region
        return Preprocessing(self.image_shape, low, high, full_scale or None, *others)

    def set(self, preprocessing: Preprocessing) -> None:
        """Store a scale."""
        self.low.assign(preprocessing.low)
        self.high.assign(preprocessing.high)
        self.full_scale.assign(preprocessing.full_scale or 0)
        self.fitted.assign(1)
        self._set_others(preprocessing.ranges, preprocessing.reader, preprocessing.region)

    def copy_from(self, other: "PixelScale") -> None:
        """Take another model's scale, fitted or not."""
        self.set(other.get())
        self.set_weights(other.get_weights())

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store["reading"] = np.append(self._reader, self._ranges)
        if self._region:
            store["region"] = np.frombuffer(self._region.encode(), "uint8")

    def load_own_variables(self, store: Any) -> None:
        stored = {name: np.asarray(store[name]) for name in store.keys()}  # noqa: SIM118
        reader, *ranges = stored.pop("reading", [migrating.FIRST_READER])
        region = bytes(stored.pop("region", b"")).decode()
        super().load_own_variables(stored)
        self._set_others(ranges, reader, region)

    def masked(self, images: Tensor) -> Tensor:
        """Give float32 images with black outside any region."""
        if not self._region:
            return images
        inside = counted.inside(self._region, self.image_shape[:2])
        return ops.where(inside[..., None], images, self.bounds()[0])

    def bounds(self) -> tuple[Tensor, ...]:
        """Black and white, for all channels or for each."""
        return tuple(self._ranges.astype("float32").T) if self.ranges() else (self.low, self.high)

    def affine(self) -> tuple[Tensor, Tensor]:
        """The factor and offset that take raw pixels to the range 0 to 1, without `ranges`."""
        factor = 1 / (self.high - self.low)
        return factor, -self.low * factor

    def to_unit(self, images: Tensor) -> Tensor:
        """Raw pixels on the scale of 0 to 1."""
        black, white = self.bounds()
        return (ops.cast(images, "float32") - black) / (white - black)

    def to_raw(self, pixels: Tensor) -> Tensor:
        """The inverse of `to_unit`."""
        black, white = self.bounds()
        return pixels * (white - black) + black
