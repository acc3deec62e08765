"""Where a backbone's network comes from: a model hub, a folder, a `.keras` file or the caller."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.features import dinov2, hub
from keras_dgdn.starting_keras import start_keras
from keras_dgdn.tracing.numpy_ops import Ops, Value

USUAL = "hf://facebook/dinov2-small"
LOCAL_COPY = (
    "To use a local copy, pass the folder with its config.json and model.safetensors, or its "
    ".keras file: `--backbone PATH` to a command, or `backbone=PATH` to a model or to `load`."
)


class BackboneError(InputError):
    """A backbone could not be downloaded or opened."""


class Network(Protocol):
    """A frozen network.

    Attributes:
        input_shape: The shape of the image that it takes, with None for a side of any length.
        depth: How many blocks it has whose outputs can be read.
        patch: The side of a patch, if it also takes larger squares of whole patches. Otherwise 0.
        structure: All that decides its outputs beside its weights, or None if that is unknown.
        learned: The digests of the user's images whose labels it has been tuned on.
    """

    name: str
    input_shape: tuple[Any, ...]
    depth: int
    patch: int
    structure: Any
    learned: frozenset[bytes]

    def weights(self) -> Iterator[np.ndarray]:
        """Give the weights, always in the same order."""

    def to_json(self) -> str | None:
        """Give the network's layers, if a model is to hold them and their weights."""

    def outputs(self, ops: Ops, pixels: Value, blocks: Sequence[int]) -> list[Value]:
        """Give the output of each of these blocks, and then the network's own output."""


class Fetched(NamedTuple):
    """A network, and the name that finds it again, which is None for one passed as an object.

    Attributes:
        revision: The commit of a hub's repository that it came from.
        normalization: For a hub's network, each channel's factor and offset for pixels from 0 to 1.
            Any other network takes raw pixels.
    """

    network: Network
    source: str | None
    revision: str | None = None
    normalization: Any = None


def checksums(network: Network) -> tuple[str, str]:
    """Give the SHA-256 of the weights in their order, and one that ignores their order."""
    ordered, each = hashlib.sha256(), []
    for weight in network.weights():
        ordered.update(data := np.ascontiguousarray(weight).reshape(-1).view("uint8").data)
        each.append(hashlib.sha256(data).digest())
    return ordered.hexdigest(), hashlib.sha256(b"".join(sorted(each))).hexdigest()


def _from_keras(layer: Any, name: str | None) -> Fetched:
    from keras_dgdn.features import keras_network

    layer = keras_network.from_file(name) if name else layer
    of_a_hub = type(layer).__module__.startswith("keras_hub.")
    normalization = hub.normalization({}) if of_a_hub else None
    return Fetched(keras_network.KerasNetwork(layer), name, None, normalization)


def _from_hub(name: str, longest_side: int, stored: Mapping[str, Any]) -> Fetched:
    folder, revision = Path(name), None
    if name.startswith("hf://"):
        pinned = stored.get("revision") if name == stored.get("source") else None
        revision = (folder := hub.download(name, pinned)).name
    if not (config := hub.read(folder, hub.CONFIG)):
        raise ValueError(f"it has no {hub.CONFIG}")
    side = hub.side_for(config, longest_side)
    stated = hub.read(folder, hub.PREPROCESSOR) if stored.get("preprocessor", True) else {}
    if dinov2.is_in(folder, config):
        network = dinov2.Dinov2(folder, config, side)
        return Fetched(network, name, revision, hub.normalization(stated))
    start_keras()
    from keras_dgdn.features import keras_network

    built = keras_network.KerasNetwork(keras_network.from_hub(folder, side), of_a_hub=True)
    own = None if stated else keras_network.stated_normalization(folder)
    return Fetched(built, name, revision, own or hub.normalization(stated))


def fetch(source: Any, longest_side: int, stored: Mapping[str, Any]) -> Fetched:
    """Open the network for images of this side. `stored` has what a stored model keeps of it."""
    if (keras := sys.modules.get("keras")) and isinstance(source, keras.layers.Layer):
        return _from_keras(source, None)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "Expected `backbone` to be a name such as 'hf://facebook/dinov2-small', a path or a "
            f"Keras model. Found: {source!r}."
        )
    name = os.fspath(source)
    if not name.startswith("hf://") and not os.path.exists(name := os.path.abspath(name)):
        raise InputError(
            f"Expected a backbone at {name}. Found nothing. A hub's is named like "
            f"hf://facebook/dinov2-small. {LOCAL_COPY}"
        )
    try:
        if not name.endswith(".keras"):
            return _from_hub(name, longest_side, stored)
        start_keras()
        return _from_keras(None, name)
    except InputError:
        raise
    except Exception as error:  # Hubs, networks and damaged files fail in many ways.
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise BackboneError(f"Cannot fetch the backbone {name}: {cause}. {LOCAL_COPY}") from None
