"""Reading a frozen network at several depths, for outlines and for numbers."""

import math
from typing import Any

from PIL import Image

from dgdn_runtime.preprocessing import Shape
from keras_dgdn.features.backbone import resize
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.tracing.numpy_ops import Ops, Value


class _Depths(PatchBackbone):
    """A patch has the channels of every stage, side by side.

    Attributes:
        depths: How many channels each stage has.
    """

    # A network that takes any size sees a smaller image enlarged to about this side.
    least_side = 0

    def _measure(self, ops: Ops, pixels: Value, image_shape: Shape) -> None:
        height, width, channels = image_shape
        zoom = max(1, self.least_side * bool(self.network.patch) / math.sqrt(height * width))
        super()._measure(ops, pixels, (round(height * zoom), round(width * zoom), channels))
        self.depths = [each.shape[3] for each in self._stages(ops, pixels)[1]]
        self._window_map = (*self._window_map[:2], sum(self.depths))
        self.patch_shape = (*self.patch_shape[:2], sum(self.depths))
        self.variant, self.image_shape = (*self.patch_shape, *self._window), image_shape

    def _map_of(self, ops: Ops, windows: Value) -> Value:
        maps, size = self._stages(ops, windows)[1], self._window_map[:2]
        return ops.concatenate([resize(ops, m, size, Image.Resampling.BOX) for m in maps], axis=3)


class DepthMeans(_Depths):
    """An image's features are its mean patch, in which a count adds up."""

    def _measure(self, ops: Ops, pixels: Value, image_shape: Shape) -> None:
        super()._measure(ops, pixels, image_shape)
        self.size = self.patch_shape[2]

    def features(self, ops: Ops, images: Value, bounds: Any) -> Value:
        rows, columns, channels = self.patch_shape
        patches = ops.reshape(
            self._joined_maps(ops, images, bounds), (-1, rows * columns, channels)
        )
        return ops.mean(patches, axis=1)


class DepthMaps(_Depths):
    """An image's features are all its patches, and then its own pixels from 0 to 1."""

    least_side = 336

    def _measure(self, ops: Ops, pixels: Value, image_shape: Shape) -> None:
        super()._measure(ops, pixels, image_shape)
        self.size = math.prod(self.patch_shape) + math.prod(image_shape)

    def features(self, ops: Ops, images: Value, bounds: Any) -> Value:
        planes = ops.transpose((images - bounds[0]) / (bounds[1] - bounds[0]), (0, 3, 1, 2))
        parts = (
            (self._joined_maps(ops, images, bounds), self.patch_shape),
            (planes, self.image_shape),
        )
        return ops.concatenate(
            [ops.reshape(x, (-1, math.prod(shape))) for x, shape in parts], axis=1
        )

    def split(self, ops: Ops, features: Value) -> tuple[Value, Value]:
        """Give the (n, places, channels) patches and the (n, channels, height, width) pixels."""
        (rows, columns, depth), (height, width, channels) = self.patch_shape, self.image_shape
        patches = ops.reshape(features[:, : rows * columns * depth], (-1, rows * columns, depth))
        return patches, ops.reshape(
            features[:, rows * columns * depth :], (-1, channels, height, width)
        )
