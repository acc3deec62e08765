"""A backbone's network that is a Keras model: the user's own, or one that KerasHub builds."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.tracing.numpy_ops import Ops, Value


class KerasNetwork:
    """Wraps a Keras model. Its `outputs` take only `keras.ops`."""

    structure, patch, learned = None, 0, frozenset[bytes]()

    def __init__(self, layer: keras.layers.Layer, of_a_hub: bool = False) -> None:
        self.layer, self.name, self._of_a_hub = layer, layer.name, of_a_hub
        inputs = getattr(layer, "inputs", None) or [None]
        self.input_shape = tuple(getattr(inputs[0], "shape", (None,) * 4)[1:])
        named = getattr(layer, "pyramid_outputs", None) or {}
        self._blocks = [output for name, output in named.items() if name != "stem"]
        self.depth = len(self._blocks)
        self._tapped: dict[tuple[int, ...], Any] = {(): layer}

    def weights(self) -> Iterator[np.ndarray]:
        """Give the weights, apart from those that loading computes, whose last bits can differ."""
        return (each.numpy() for each in self.layer.weights if "interpolated" not in each.name)

    def to_json(self) -> str | None:
        """Give the layers of a user's own model, if Keras can write them down."""
        if not self._of_a_hub and isinstance(self.layer, keras.Model):
            with contextlib.suppress(NotImplementedError, TypeError):
                described = keras.saving.serialize_keras_object(self.layer)
                return json.dumps(described | {"compile_config": None})
        return None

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


def builder(text: str) -> Callable[[], keras.Model]:
    """Give what builds the model of `to_json`, on any thread. No code from the text runs."""
    # The caller's `custom_objects` are known on this thread alone.
    names = re.findall(r'"registered_name": "([^"]+)"', text)
    scoped = {name: found for name in names if (found := keras.saving.get_registered_object(name))}

    def build() -> keras.Model:
        try:
            return keras.saving.deserialize_keras_object(json.loads(text), scoped, safe_mode=True)
        except Exception:  # Keras's own message holds the whole model.
            raise InputError(
                "Its backbone has a Lambda, or a layer that Keras does not know. Pass that model "
                "as `backbone` to `load`, or its layers' classes as `custom_objects`."
            ) from None

    return build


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
