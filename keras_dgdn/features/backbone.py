"""From pixels to a frozen network's features, and from those to the map that a DGDN models."""

import contextvars
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import keras
import numpy as np
from keras import ops
from PIL import Image

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.features import sources
from keras_dgdn.layers.replicas import Tensor

# A network's map is averaged down to at most this many places along each side.
GRID = 6
# TensorFlow's convolution of one image can take a hundred times as long as that of two.
TRIAL_IMAGES = 2
# The network sees at most this many groups of an image's channels, each in a pass of its own.
_GROUPS = 5
# Few channels say little once they are averaged, so a map may always keep this many values.
_SMALL_MAP = 4096
# What `load` was given in place of a stored model's backbone.
stand_in: contextvars.ContextVar[Any] = contextvars.ContextVar("backbone", default=None)


def _weights(old: int, new: int, method: Image.Resampling) -> np.ndarray:
    """The (new, old) matrix by which Pillow resizes one axis."""
    return np.array(Image.fromarray(np.eye(old, dtype="float32")).resize((old, new), method))


def resize(maps: Tensor, size: tuple[int, ...], method: Image.Resampling) -> Tensor:
    """As two matrix products, on which every backend and ONNX Runtime agree."""
    _, height, width, channels = maps.shape
    if (height, width) == size:
        return maps
    maps = ops.reshape(maps, (-1, height, width * channels))
    maps = ops.reshape(ops.matmul(_weights(height, size[0], method), maps), (-1, width, channels))
    return ops.reshape(ops.matmul(_weights(width, size[1], method), maps), (-1, *size, channels))


def mixing(channels: int, taken: int) -> np.ndarray:
    """The matrix from an image's channels to groups of as many as a network takes.

    The last channel fills up the last group. With too many, neighbouring channels are averaged.
    """
    groups = math.ceil(channels / taken)
    if groups > _GROUPS:
        return _weights(channels, _GROUPS * taken, Image.Resampling.BOX).T
    return np.eye(channels, dtype="float32")[:, np.arange(groups * taken).clip(0, channels - 1)]


class Backbone:
    """A network with its preprocessing. It is no layer, so a model does not store its weights.

    An image's features are one flat row: a summary of the whole image, which is a transformer's
    class token or else the map's mean, and then the map. So they are never mistaken for pixels.
    """

    # A hub's network sees an image at no more than this many pixels along each side.
    largest_side = 448

    def __init__(self, source: Any, image_shape: Shape, stored: Any = None) -> None:
        side = min(max(image_shape[:2]), self.largest_side)
        fetched = sources.fetch(source, side, stored or {})
        self.network, self.source, self.revision, self._normalization = fetched
        self.name, self.stored_source = self.source or self.network.name, self.source
        try:
            inputs = getattr(self.network, "inputs", None) or [None]
            wanted = getattr(inputs[0], "shape", (None,) * 4)[1:]
            self.input_shape = tuple(a or b for a, b in zip(wanted, image_shape, strict=True))
            self._mixing = mixing(image_shape[2], self.input_shape[2])
            self._trial_shape = (TRIAL_IMAGES, *self.input_shape[:2], self._mixing.shape[1])
            self._measure(image_shape)
        except Exception as error:  # Somebody else's network fails in many ways.
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise InputError(
                f"Expected a backbone that turns images of {image_shape} into one feature map, "
                f"sequence or vector. Found that {self.name} does not: {cause}."
            ) from None
        self.checksum, self._in_any_order = sources.checksums(self.network)

    @classmethod
    def of(cls, given: Any, image_shape: Shape) -> Self:
        """A backbone of this kind, from what names a network or from another model's backbone."""
        if type(given) is cls:
            return given
        if not isinstance(given, Backbone):
            return cls(given, image_shape)
        return cls._again(given.source or given.network, image_shape, given.get_config())

    @classmethod
    def _again(cls, source: Any, image_shape: Shape, config: dict[str, Any]) -> Self:
        """A model that is loaded with a local copy keeps the names that it was trained with."""
        backbone = cls(source, image_shape, config)
        # An older model learns its revision from the first load that has its checksum.
        revision = config.get("revision") or backbone.revision
        found, sums = backbone.name, {backbone.checksum, backbone.get_config()["unordered"]}
        if not sums & {config["checksum"], config.get("unordered")}:
            raise InputError(
                f"Expected the backbone {config['name']} with checksum {config['checksum'][:12]}. "
                f"Found {found} with {backbone.checksum[:12]}. {sources.LOCAL_COPY}"
            )
        backbone.name, backbone.stored_source = config["name"], config["source"]
        backbone.revision = revision
        return backbone

    def _measure(self, image_shape: Shape) -> None:
        """Run the network once, to learn the shape of its features."""
        summary, grid = self._parts(ops.zeros(self._trial_shape))
        self.channels = summary.shape[1]
        self.grid = () if grid is None else tuple(grid.shape[1:3])
        self.size = self.channels * (1 + (math.prod(self.grid) if self.grid else 0))

    def _outputs(self, network: Any, pixels: Tensor) -> list[Tensor]:
        """Where there are several groups of channels, their features lie side by side."""
        if (groups := pixels.shape[3] // self.input_shape[2]) > 1:
            each = [self._outputs(network, part) for part in ops.split(pixels, groups, axis=3)]
            return [ops.concatenate(list(parts), axis=-1) for parts in zip(*each, strict=True)]
        keyed = isinstance(getattr(network, "input", None), dict)
        inputs = dict.fromkeys(network.input, pixels) if keyed else pixels
        found = keras.tree.flatten(network(inputs, training=False))
        if network is self.network and len(found) > 1:
            raise ValueError(f"it has {len(found)} outputs")
        return [ops.cast(each, "float32") for each in found]

    def _parts(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        (found,) = self._outputs(self.network, pixels)
        if len(found.shape) == 2:
            return found, None
        summary = ops.mean(found, axis=tuple(range(1, len(found.shape) - 1)))
        if len(found.shape) == 3:  # A square of patches, after a class token and any registers.
            side = math.isqrt(found.shape[1])
            summary = found[:, 0] if found.shape[1] > side**2 else summary
            found = ops.reshape(found[:, -(side**2) :], (-1, side, side, found.shape[2]))
        size = tuple(min(side, GRID) for side in found.shape[1:3])
        return summary, resize(found, size, Image.Resampling.BOX)

    def _pixels(self, images: Tensor, size: tuple[int, ...], low: Any, high: Any) -> Tensor:
        """The images at this size, with the channels and the scale that the network takes."""
        pixels = resize(images, size, Image.Resampling.BICUBIC)
        if self._normalization:
            pixels = ops.clip((pixels - low) / (high - low), 0, 1)
        channels, wanted = self._mixing.shape
        if channels == 1 < wanted:
            pixels = ops.concatenate([pixels] * wanted, axis=3)
        elif channels != wanted:
            pixels = ops.matmul(pixels, self._mixing)
        if self._normalization:
            factor, offset = (np.resize(np.float32(each), wanted) for each in self._normalization)
            pixels = pixels * factor + offset
        return pixels

    def features(self, images: Tensor, low: Any, high: Any) -> Tensor:
        """(n, size) features of float32 images whose pixels run from `low` to `high`."""
        summary, grid = self._parts(self._pixels(images, self.input_shape[:2], low, high))
        parts = [] if grid is None else [ops.reshape(grid, (-1, self.size - self.channels))]
        return ops.stop_gradient(ops.concatenate([summary, *parts], axis=1))

    def compiled(self, low: Any, high: Any) -> Callable[[np.ndarray], np.ndarray]:
        """`features` for arrays, as fast as the backend makes it."""

        def run(images: Tensor) -> Tensor:
            return self.features(images, low, high)

        fast = run
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            fast = tf.function(run, reduce_retracing=True, autograph=False)
        elif keras.backend.backend() == "jax":
            import jax

            fast = jax.jit(run)
        return lambda images: ops.convert_to_numpy(fast(ops.convert_to_tensor(images, "float32")))

    def map_shape(self, side: int) -> Shape:
        """The shape of `as_map`'s result."""
        if not self.grid:
            return 1, 1, self.channels
        side = max(side, math.isqrt(_SMALL_MAP // (2 * self.channels)))
        return min(self.grid[0], side), min(self.grid[1], side), 2 * self.channels

    def as_map(self, features: Tensor, side: int) -> Tensor:
        """A map of about `side` places each way, with the summary beside every place's own."""
        summary = ops.reshape(features[:, : self.channels], (-1, 1, 1, self.channels))
        if not self.grid:
            return summary
        grid = ops.reshape(features[:, self.channels :], (-1, *self.grid, self.channels))
        size = self.map_shape(side)[:2]
        grid = resize(grid, size, Image.Resampling.BOX)
        return ops.concatenate([ops.tile(summary, (1, *size, 1)), grid], axis=3)

    def get_config(self) -> dict[str, Any]:
        """What a stored model keeps of it."""
        return {
            "name": self.name,
            "source": self.stored_source,
            "checksum": self.checksum,
            "unordered": self._in_any_order,
            "revision": self.revision,
            "normalization": self._normalization,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], image_shape: Shape) -> Self:
        """The backbone that a model was trained on, or an equal one from `stand_in`."""
        source = config["source"] if stand_in.get() is None else stand_in.get()
        if source is None:
            raise InputError(
                f"The model was trained on the Keras model {config['name']!r}, whose weights it "
                "does not hold. Pass that model, or its .keras file, as `backbone` to `load`, or "
                "the file as --backbone."
            )
        # While one model loads, Keras 3.16 puts off building any other in the same thread.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(cls._again, source, image_shape, config).result()
