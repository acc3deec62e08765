"""A backbone's network that is a Keras model: the user's own, or one that KerasHub builds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.tracing.numpy_ops import Ops, Value


class KerasNetwork:
    """Wraps a Keras model. Its `outputs` take only `keras.ops`."""

    structure, patch = None, 0

    def __init__(self, layer: keras.layers.Layer) -> None:
        self.layer, self.name = layer, layer.name
        inputs = getattr(layer, "inputs", None) or [None]
        self.input_shape = tuple(getattr(inputs[0], "shape", (None,) * 4)[1:])
        named = getattr(layer, "pyramid_outputs", None) or {}
        self._blocks = [output for name, output in named.items() if name != "stem"]
        self.depth = len(self._blocks)
        self._tapped: dict[tuple[int, ...], Any] = {(): layer}

    def weights(self) -> Iterator[np.ndarray]:
        """Give the weights, apart from those that loading computes, whose last bits can differ."""
        return (each.numpy() for each in self.layer.weights if "interpolated" not in each.name)

    def outputs(self, ops: Ops, pixels: Value, blocks: Sequence[int]) -> list[Value]:
        """Give the output of each of these blocks, and then the network's own output."""
        if (key := tuple(blocks)) not in self._tapped:
            tapped = [*(self._blocks[n] for n in blocks), *keras.tree.flatten(self.layer.output)]
            self._tapped[key] = keras.Model(self.layer.input, tapped)
        network = self._tapped[key]
        keyed = isinstance(getattr(network, "input", None), dict)
        inputs = dict.fromkeys(network.input, pixels) if keyed else pixels
        found = keras.tree.flatten(network(inputs, training=False))
        if len(found) > len(blocks) + 1:
            raise ValueError(f"it has {len(found) - len(blocks)} outputs")
        return [ops.cast(each, "float32") for each in found]


def _hub_library() -> Any:
    try:
        import keras_hub
    except Exception as error:  # Beside too new a Keras it fails with other errors too.
        raise InputError(
            f"A pretrained backbone other than DINOv2 needs KerasHub, which cannot be imported "
            f"({error}). Install keras-dgdn with its `backbones` extra: pip install "
            "'keras-dgdn[backbones]'."
        ) from None
    return keras_hub


def from_file(path: str) -> keras.layers.Layer:
    """Open a `.keras` file, without running any code from it."""
    return keras.saving.load_model(path, compile=False, safe_mode=True)


def from_hub(folder: Path, side: int) -> keras.layers.Layer:
    """Build the network of a hub's folder, for square images of this side."""
    backbones = _hub_library().models.Backbone
    return backbones.from_preset(str(folder), image_shape=(side, side, 3), dtype="float32")


def stated_normalization(folder: Path) -> tuple[list[float], list[float]] | None:
    """Give each channel's factor and offset for pixels from 0 to 1, if KerasHub knows them."""
    converter = _hub_library().layers.ImageConverter.from_preset(str(folder))
    if converter is None or converter.scale is None:
        return None
    factors = [255 * each for each in keras.tree.flatten(converter.scale)]
    return factors, keras.tree.flatten(converter.offset or 0.0)
