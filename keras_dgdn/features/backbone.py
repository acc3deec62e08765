"""From pixels to a frozen network's features. This is the coarse form that a captioner reads."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.features import sources
from keras_dgdn.starting_keras import start_keras
from keras_dgdn.tracing.numpy_ops import Ops, Value

# A network's map is averaged down to at most this many places along each side.
GRID = 6
# TensorFlow's convolution of one image can take a hundred times as long as that of two.
TRIAL_IMAGES = 2
# The network sees at most this many groups of an image's channels, each in a pass of its own.
_GROUPS = 5
# Few channels say little once they are averaged, so a map may always keep this many values.
_SMALL_MAP = 4096
# A transformer has at most so many tokens that are no patches.
_MOST_LEADING = 9
_WEIGHTS = "backbone.weights.h5"
# What `load` was given in place of a stored model's backbone.
_stand_in: contextvars.ContextVar[Any] = contextvars.ContextVar("backbone", default=None)


@contextlib.contextmanager
def standing_in(source: Any) -> Iterator[None]:
    """Let any model that is opened in this block take this copy of its backbone, unless None."""
    token = _stand_in.set(source)
    try:
        yield
    finally:
        _stand_in.reset(token)


def _beside_loading(build: Callable[[], Any]) -> Any:
    """While one model loads, Keras 3.16 puts off building any other in the same thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(build).result()


def _weights(old: int, new: int, method: Image.Resampling) -> np.ndarray:
    """The (new, old) matrix by which Pillow resizes one axis."""
    return np.array(Image.fromarray(np.eye(old, dtype="float32")).resize((old, new), method))


def resize(ops: Ops, maps: Value, size: tuple[int, ...], method: Image.Resampling) -> Value:
    """Resize maps by two matrix products, on which every backend and ONNX Runtime agree."""
    _, height, width, channels = maps.shape
    if (height, width) == size:
        return maps
    maps = ops.reshape(maps, (-1, height, width * channels))
    maps = ops.reshape(ops.matmul(_weights(height, size[0], method), maps), (-1, width, channels))
    return ops.reshape(ops.matmul(_weights(width, size[1], method), maps), (-1, *size, channels))


def mixing(channels: int, taken: int) -> np.ndarray:
    """Give the matrix from an image's channels to groups of as many as a network takes.

    The last channel fills up the last group. With too many, neighbouring channels are averaged.
    """
    groups = math.ceil(channels / taken)
    if groups > _GROUPS:
        return _weights(channels, _GROUPS * taken, Image.Resampling.BOX).T
    return np.eye(channels, dtype="float32")[:, np.arange(groups * taken).clip(0, channels - 1)]


def grid_of(tokens: int, aspect: float) -> tuple[int, int]:
    """Give the rows and columns of a sequence's patches, in an image so many times as high as wide.

    A few tokens before the patches, such as a class token, may belong to no place.
    """
    if aspect == 1:
        return math.isqrt(tokens), math.isqrt(tokens)
    counts = range(tokens, max(0, tokens - _MOST_LEADING - 1), -1)
    grids = [(rows, n // rows) for n in counts for rows in range(1, n + 1) if n % rows == 0]
    return min(grids, key=lambda g: abs(math.log(g[0] / g[1] / aspect)) - 0.01 * g[0] * g[1])


class Backbone:
    """A network with its preprocessing. It is no layer, so its weights are not among a model's.

    An image's features are one flat row. It has a summary of the whole image, which is a
    transformer's class token or else the map's mean, and then the map.
    """

    # A hub's network sees an image at no more than this many pixels along each side.
    largest_side = 448
    # Whatever else decides the features, beside the network and the images' shape and scale.
    variant: tuple[float, ...] = ()
    _without_weights = False

    def __init__(self, source: Any, image_shape: Shape, stored: Any = None) -> None:
        side, stored = min(max(image_shape[:2]), self.largest_side), stored or {}
        self.network, self.source, self.revision, usual = sources.fetch(source, side, stored)
        self.normalization = stored.get("normalization", usual)
        self.name, self.stored_source = self.source or self.network.name, self.source
        self.given, self._square_grid = self.source or source, stored.get("square_grid", False)
        try:
            sides = zip(self.network.input_shape, image_shape, strict=True)
            self.input_shape = tuple(wanted or found for wanted, found in sides)
            self._mixing = mixing(image_shape[2], self.input_shape[2])
            self._window = (*self.input_shape[:2], self._mixing.shape[1])
            self._measure(*self._trial(), image_shape)
        except Exception as error:  # Somebody else's network fails in many ways.
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise InputError(
                f"Expected a backbone that turns images of {image_shape} into one feature map, "
                f"sequence or vector. Found that {self.name} does not: {cause}."
            ) from None
        self.checksum, self._in_any_order = sources.checksums(self.network)

    @classmethod
    def of(cls, given: Any, image_shape: Shape) -> Self:
        """Make a backbone of this kind, from what names a network or from another backbone."""
        if type(given) is cls:
            return given
        if not isinstance(given, Backbone):
            return cls(given, image_shape)
        return cls._again(given.given, image_shape, given.get_config())

    @classmethod
    def _again(cls, source: Any, image_shape: Shape, config: dict[str, Any]) -> Self:
        """A model that is loaded with a local copy keeps the names that it was trained with."""
        backbone = cls(source, image_shape, config)
        found, sums = backbone.name, {backbone.checksum, backbone.get_config()["unordered"]}
        if not sums & {config["checksum"], config["unordered"]}:
            raise InputError(
                f"Expected the backbone {config['name']} with checksum {config['checksum'][:12]}. "
                f"Found {found} with {backbone.checksum[:12]}. {sources.LOCAL_COPY}"
            )
        backbone.name, backbone.stored_source = config["name"], config["source"]
        backbone.revision = config["revision"] or backbone.revision
        return backbone

    def _trial(self) -> tuple[Ops, Value]:
        """The cheapest operations that the network takes, and a blank window to try it on."""
        if self.network.structure:
            from keras_dgdn.tracing.graph_ops import GraphOps

            return (graph := GraphOps()), graph.input("trial", self._window)
        from keras import ops

        return ops, ops.zeros((TRIAL_IMAGES, *self._window))

    def _measure(self, ops: Ops, pixels: Value, image_shape: Shape) -> None:
        """Run the network once, to learn the shape of its features."""
        summary, grid = self._parts(ops, pixels)
        self.channels = summary.shape[1]
        self.grid = () if grid is None else tuple(grid.shape[1:3])
        self.size = self.channels * (1 + (math.prod(self.grid) if self.grid else 0))

    def token_and_map(self, ops: Ops, tokens: Value) -> tuple[list[Value], Value]:
        """Split a sequence into its class token, if it has one, and its grid of patches."""
        _, count, channels = tokens.shape
        aspect = 1 if self._square_grid else self.input_shape[0] / self.input_shape[1]
        size = math.prod(grid := grid_of(count, aspect))
        return [tokens[:, 0]] * (count > size), ops.reshape(
            tokens[:, -size:], (-1, *grid, channels)
        )

    def _outputs(self, ops: Ops, pixels: Value, blocks: Sequence[int]) -> list[Value]:
        """Where there are several groups of channels, their features lie side by side."""
        if (taken := self.input_shape[2]) == pixels.shape[3]:
            return self.network.outputs(ops, pixels, blocks)
        groups = (pixels[:, :, :, i : i + taken] for i in range(0, pixels.shape[3], taken))
        each = [self.network.outputs(ops, group, blocks) for group in groups]
        return [ops.concatenate(list(parts), axis=-1) for parts in zip(*each, strict=True)]

    def _parts(self, ops: Ops, pixels: Value) -> tuple[Any, Value]:
        (found,) = self._outputs(ops, pixels, ())
        if len(found.shape) == 2:
            return found, None
        tokens, grid = self.token_and_map(ops, found) if len(found.shape) == 3 else ([], found)
        size = tuple(min(side, GRID) for side in grid.shape[1:3])
        summary = tokens[0] if tokens else ops.mean(grid, axis=(1, 2))
        return summary, resize(ops, grid, size, Image.Resampling.BOX)

    def pixels(self, ops: Ops, images: Value, size: tuple[int, ...], bounds: Any) -> Value:
        """The images at this size, with the channels and the scale that the network takes."""
        pixels = resize(ops, images, size, Image.Resampling.BICUBIC)
        if self.normalization:
            pixels = ops.clip((pixels - bounds[0]) / (bounds[1] - bounds[0]), 0.0, 1.0)
        channels, wanted = self._mixing.shape
        if channels == 1 < wanted:
            pixels = ops.concatenate([pixels] * wanted, axis=3)
        elif channels != wanted:
            pixels = ops.matmul(pixels, self._mixing)
        if self.normalization:
            factor, offset = (np.resize(np.float32(each), wanted) for each in self.normalization)
            pixels = pixels * factor + offset
        return pixels

    def features(self, ops: Ops, images: Value, bounds: Any) -> Value:
        """Give the (n, size) features of float32 images, whose black and white are `bounds`."""
        summary, grid = self._parts(ops, self.pixels(ops, images, self.input_shape[:2], bounds))
        parts = [] if grid is None else [ops.reshape(grid, (-1, self.size - self.channels))]
        return ops.concatenate([summary, *parts], axis=1)

    def map_shape(self, side: int) -> Shape:
        """Give the shape of the map that `as_map` makes of one image."""
        if not self.grid:
            return 1, 1, self.channels
        side = max(side, math.isqrt(_SMALL_MAP // (2 * self.channels)))
        return min(self.grid[0], side), min(self.grid[1], side), 2 * self.channels

    def as_map(self, ops: Ops, features: Value, side: int) -> Value:
        """Make maps of about `side` places each way, with the summary beside every place's own."""
        summary = ops.reshape(features[:, : self.channels], (-1, 1, 1, self.channels))
        if not self.grid:
            return summary
        grid = ops.reshape(features[:, self.channels :], (-1, *self.grid, self.channels))
        size = self.map_shape(side)[:2]
        grid = resize(ops, grid, size, Image.Resampling.BOX)
        return ops.concatenate([ops.tile(summary, (1, *size, 1)), grid], axis=3)

    def get_config(self) -> dict[str, Any]:
        """Give what a stored model keeps of the backbone."""
        return {
            "name": self.name,
            "source": self.stored_source,
            "checksum": self.checksum,
            "unordered": self._in_any_order,
            "revision": self.revision,
            "normalization": self.normalization,
            "square_grid": self._square_grid,
            "network": self.network.to_json(),
        }

    def save_assets(self, folder: Path) -> None:
        """Write the weights of a user's own network, which no hub can give back."""
        if self.network.to_json():
            self.network.layer.save_weights(folder / _WEIGHTS)  # type: ignore[attr-defined]

    def load_assets(self, folder: Path) -> None:
        """Read those weights, if `from_config` built the network without them."""
        if self._without_weights:
            self.network.layer.load_weights(folder / _WEIGHTS)  # type: ignore[attr-defined]
            self.checksum, self._in_any_order = sources.checksums(self.network)
            self._without_weights = False

    @classmethod
    def _from_json(cls, config: dict[str, Any], image_shape: Shape) -> Self:
        start_keras()
        from keras_dgdn.features import keras_network

        build = keras_network.builder(config["network"])
        backbone = _beside_loading(lambda: cls(build(), image_shape, config))
        backbone.name, backbone.stored_source = config["name"], config["source"]
        backbone._without_weights = True  # noqa: SLF001
        return backbone

    @classmethod
    def from_config(cls, config: dict[str, Any], image_shape: Shape) -> Self:
        """Open the backbone that a model was trained on, or an equal one that is `standing_in`."""
        source = config["source"] if _stand_in.get() is None else _stand_in.get()
        if config.get("network") and _stand_in.get() is None:
            return cls._from_json(config, image_shape)
        if source is None:
            raise InputError(
                f"The model was trained on the Keras model {config['name']!r}, whose weights it "
                "does not hold. Pass that model, or its .keras file, as `backbone` to `load`, or "
                "the file as --backbone."
            )
        return _beside_loading(lambda: cls._again(source, image_shape, config))
