"""Reading a frozen network patch by patch, and a large or long image window by window."""

import math
from typing import Any

import keras
from keras import ops
from PIL import Image

from dgdn_runtime.preprocessing import Shape
from keras_dgdn.data.shapes import WINDOW
from keras_dgdn.features.backbone import Backbone, resize
from keras_dgdn.layers.replicas import Tensor

# A window's map is averaged down to at most this many patches along each side.
_PATCHES = 16
# How many of a network's stages are read. The patches come from the last but one, since the last
# says what a patch belongs to and no longer how it looks.
_STAGES = 4


def _with_stages(network: Any) -> Any:
    """The network, with a list of outputs that are evenly spread over its depth if it names any."""
    named = getattr(network, "pyramid_outputs", None) or {}
    stages = [output for name, output in named.items() if name != "stem"]
    if len(stages) < _STAGES:
        return network
    chosen = [stages[len(stages) * turn // _STAGES - 1] for turn in range(1, _STAGES)]
    return keras.Model(network.input, [*chosen, *keras.tree.flatten(network.output)])


def _standardized(tokens: Tensor) -> Tensor:
    """A transformer's inner tokens, as its next block sees them."""
    tokens = tokens - ops.mean(tokens, axis=-1, keepdims=True)
    return tokens * ops.rsqrt(ops.mean(ops.square(tokens), axis=-1, keepdims=True) + 1e-6)


def _summary_and_map(stage: Tensor) -> tuple[Tensor, Tensor]:
    """Any class token beside the mean of a stage's output, and that output as a map."""
    if len(stage.shape) == 2:
        return stage, stage[:, None, None]
    tokens = []
    if len(stage.shape) == 3:  # A square of patches, after a class token and any registers.
        side = math.isqrt(stage.shape[1])
        tokens = [stage[:, 0]] * (stage.shape[1] > side**2)
        stage = ops.reshape(stage[:, -(side**2) :], (-1, side, side, stage.shape[2]))
    return ops.concatenate([*tokens, ops.mean(stage, axis=(1, 2))], axis=1), stage


class PatchBackbone(Backbone):
    """An image's features are summaries of the whole image, and then a map of all its patches.

    An image that is larger than the network's window is seen once as a whole, for the summaries,
    and once in each of several windows, whose maps are joined.

    Attributes:
        windows: How many windows an image has, down and across.
        widths: The length of each stage's summary: any class token, and the mean of its map.
        patch_shape: The shape of an image's map of patches.
    """

    largest_side = WINDOW

    def _measure(self, image_shape: Shape) -> None:
        self._staged = _with_stages(self.network)
        summaries, patches = self._parts(ops.zeros(self._trial_shape))
        self._window_map = tuple(patches.shape[1:])
        sides = zip(image_shape, self.input_shape[:2], strict=False)
        self.windows = tuple(math.ceil(side / max(window, WINDOW)) for side, window in sides)
        self.widths = [summary.shape[1] for summary in summaries]
        rows, columns, self.channels = self._window_map
        self.patch_shape = (self.windows[0] * rows, self.windows[1] * columns, self.channels)
        self.size = sum(self.widths) + math.prod(self.patch_shape)

    def _parts(self, pixels: Tensor) -> tuple[Any, Tensor]:
        *inner, last = self._outputs(self._staged, pixels)
        inner = [_standardized(stage) if len(stage.shape) == 3 else stage for stage in inner]
        summaries, maps = zip(*map(_summary_and_map, [*inner, last]), strict=True)
        patches = maps[-2 if inner else -1]
        size = tuple(min(side, _PATCHES) for side in patches.shape[1:3])
        return summaries, resize(patches, size, Image.Resampling.BOX)

    def _joined_maps(self, images: Tensor, low: Any, high: Any) -> Tensor:
        (down, across), (_, height, width, channels) = self.windows, self._trial_shape
        pixels = self._pixels(images, (down * height, across * width), low, high)
        cut = ops.reshape(pixels, (-1, height, across, width * channels))
        cut = ops.reshape(ops.transpose(cut, (0, 2, 1, 3)), (-1, height, width, channels))
        rows, columns, depth = self._window_map
        maps = ops.reshape(self._parts(cut)[1], (-1, across, rows, columns * depth))
        return ops.transpose(maps, (0, 2, 1, 3))

    def features(self, images: Tensor, low: Any, high: Any) -> Tensor:
        summaries, patches = self._parts(self._pixels(images, self.input_shape[:2], low, high))
        if self.windows != (1, 1):
            patches = self._joined_maps(images, low, high)
        flat = ops.reshape(patches, (-1, math.prod(self.patch_shape)))
        return ops.stop_gradient(ops.concatenate([*summaries, flat], axis=1))

    def split(self, features: Any) -> tuple[Any, Any]:
        """From rows of features, the summaries and the (n, places, channels) patches."""
        first, places = sum(self.widths), math.prod(self.patch_shape[:2])
        return features[:, :first], ops.reshape(features[:, first:], (-1, places, self.channels))
