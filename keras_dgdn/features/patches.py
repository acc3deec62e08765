"""Reading a frozen network patch by patch, and a large or long image window by window."""

import math
from typing import Any

from PIL import Image

from dgdn_runtime.preprocessing import Shape
from keras_dgdn.data.shapes import WINDOW
from keras_dgdn.features.backbone import Backbone, resize
from keras_dgdn.tracing.numpy_ops import Ops, Value

# The map of a window of the usual size is averaged down to at most this many patches a side.
_PATCHES = 16
# A network that takes any size sees up to this side in one pass. A patch is then judged in its
# surroundings, which finds far more defects on a large part than four small windows do.
_LARGEST_WINDOW = 2 * WINDOW
# How many of a network's stages are read, evenly spread over its depth. The patches come from the
# last but one, since the last says what a patch belongs to and no longer how it looks.
_STAGES = 4
# In a transformer's usual window, so much of each earlier stage is added to the patches.
# That keeps fine texture, such as a crack's, which a large window shows anyway.
_TEXTURE = (1.0, 0.6)


def _standardized(ops: Ops, tokens: Value) -> Value:
    """A transformer's inner tokens, as its next block sees them."""
    tokens = tokens - ops.mean(tokens, axis=-1, keepdims=True)
    return tokens / ops.sqrt(ops.mean(ops.square(tokens), axis=-1, keepdims=True) + 1e-6)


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
    # The shape of the windows, where the network sees them at more than its usual size.
    _large_window: tuple[int, ...] = ()

    def __init__(self, source: Any, image_shape: Shape, stored: Any = None) -> None:
        self._largest_window = (stored or {}).get("largest_window", _LARGEST_WINDOW)
        self._texture = tuple((stored or {}).get("texture", _TEXTURE))
        super().__init__(source, image_shape, stored)

    def _measure(self, ops: Ops, pixels: Value, image_shape: Shape) -> None:
        summaries, patches = self._parts(ops, pixels)
        self._window_map, short = tuple(patches.shape[1:]), min(image_shape[:2])
        sides = zip(image_shape, self.input_shape[:2], strict=False)
        self.windows = tuple(math.ceil(side / max(window, WINDOW)) for side, window in sides)
        window = short / math.ceil(short / self._largest_window)
        if (patch := self.network.patch) and window > WINDOW:
            across = math.ceil(window / patch)
            self.windows = tuple(math.ceil(side / window - 0.25) for side in image_shape[:2])
            self._window = self._large_window = (across * patch, across * patch, self._window[2])
            self._window_map = (across, across, patches.shape[3])
        self.variant = self._large_window or self._texture
        self.widths = [summary.shape[1] for summary in summaries]
        rows, columns, self.channels = self._window_map
        self.patch_shape = (self.windows[0] * rows, self.windows[1] * columns, self.channels)
        self.size = sum(self.widths) + math.prod(self.patch_shape)

    def _summary_and_map(self, ops: Ops, stage: Value) -> tuple[Value, Value]:
        """Any class token beside the mean of a stage's output, and that output as a map."""
        if len(stage.shape) == 2:
            return stage, ops.reshape(stage, (-1, 1, 1, stage.shape[1]))
        tokens, stage = self.token_and_map(ops, stage) if len(stage.shape) == 3 else ([], stage)
        return ops.concatenate([*tokens, ops.mean(stage, axis=(1, 2))], axis=1), stage

    def _stage_ends(self) -> list[int]:
        depth = self.network.depth
        return [depth * turn // _STAGES - 1 for turn in range(1, _STAGES) if depth >= _STAGES]

    def _stages(self, ops: Ops, pixels: Value) -> tuple[Any, Any, bool]:
        """Each stage's summary and its map, and whether those are a transformer's several."""
        *inner, last = self._outputs(ops, pixels, self._stage_ends())
        inner = [_standardized(ops, each) if len(each.shape) == 3 else each for each in inner]
        summaries, maps = zip(*(self._summary_and_map(ops, s) for s in [*inner, last]), strict=True)
        return summaries, maps, bool(inner) and len(inner[0].shape) == 3

    def _parts(self, ops: Ops, pixels: Value) -> tuple[Any, Value]:
        summaries, maps, of_a_transformer = self._stages(ops, pixels)
        patches = maps[-2:][0]
        if of_a_transformer:
            for earlier, share in zip(maps, self._texture, strict=False):
                patches = patches + earlier * share
        size = tuple(min(side, _PATCHES) for side in patches.shape[1:3])
        return summaries, resize(ops, patches, size, Image.Resampling.BOX)

    def _map_of(self, ops: Ops, windows: Value) -> Value:
        """A large window's patches are the mean of three blocks, which is steadier than one."""
        if not self._large_window:
            return self._parts(ops, windows)[1]
        blocks = [end + step for end in self._stage_ends()[-1:] for step in (-1, 0, 1)]
        found = self._outputs(ops, windows, blocks)[: len(blocks) or 1]
        first, *others = (_standardized(ops, each) for each in found)
        return self.token_and_map(ops, sum(others, first) / float(len(found)))[1]

    def _joined_maps(self, ops: Ops, images: Value, bounds: Any) -> Value:
        (down, across), (height, width, channels) = self.windows, self._window
        pixels = self.pixels(ops, images, (down * height, across * width), bounds)
        cut = ops.reshape(pixels, (-1, height, across, width * channels))
        cut = ops.reshape(ops.transpose(cut, (0, 2, 1, 3)), (-1, height, width, channels))
        rows, columns, depth = self._window_map
        maps = ops.reshape(self._map_of(ops, cut), (-1, across, rows, columns * depth))
        return ops.transpose(maps, (0, 2, 1, 3))

    def features(self, ops: Ops, images: Value, bounds: Any) -> Value:
        whole = self.pixels(ops, images, self.input_shape[:2], bounds)
        summaries, patches = self._parts(ops, whole)
        if self.windows != (1, 1) or self._large_window:
            patches = self._joined_maps(ops, images, bounds)
        flat = ops.reshape(patches, (-1, math.prod(self.patch_shape)))
        return ops.concatenate([*summaries, flat], axis=1)

    def get_config(self) -> dict[str, Any]:
        own = {"largest_window": self._largest_window, "texture": self._texture}
        return super().get_config() | own
