"""Where a backbone's network comes from: a model hub, a folder, a `.keras` file or the caller."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras

from dgdn_runtime import InputError
from keras_dgdn.features import hub

LOCAL_COPY = (
    "To use a local copy, pass the folder with its config.json and model.safetensors, or its "
    ".keras file: `--backbone PATH` to a command, or `backbone=PATH` to a model or to `load`."
)


class Fetched(NamedTuple):
    """A network, and the name that finds it again, which is None for one passed as an object.

    Attributes:
        revision: The commit of a hub's repository that it came from.
        normalization: For a KerasHub network, each channel's factor and offset for pixels from 0
            to 1. Any other network takes raw pixels.
    """

    network: Any
    source: str | None
    revision: str | None
    normalization: Any


def checksums(network: Any) -> tuple[str, str]:
    """SHA-256 of the weights: in their order, and in any order, which a library may change.

    Those that loading computes are left out, since their last bits can differ.
    """
    ordered, each = hashlib.sha256(), []
    for weight in network.weights:
        if "interpolated" not in weight.name:
            ordered.update(data := weight.numpy().tobytes())
            each.append(hashlib.sha256(data).digest())
    return ordered.hexdigest(), hashlib.sha256(b"".join(sorted(each))).hexdigest()


def _open(name: str, side: int, stored: Mapping[str, Any]) -> tuple[Any, str | None, str | None]:
    """The network, its folder if it has one, and its revision."""
    if name.endswith(".keras"):
        return keras.saving.load_model(name, compile=False, safe_mode=True), None, None
    hub.library()
    folder, revision = name, None
    if name.startswith("hf://"):
        pinned = stored.get("revision") if name == stored.get("source") else None
        folder, revision = hub.download(name, pinned)
    return hub.network_in(folder, side), folder, revision


def fetch(source: Any, longest_side: int, stored: Mapping[str, Any]) -> Fetched:
    """The network for images of this side. `stored` has what a stored model keeps of it."""
    if not isinstance(source, keras.layers.Layer | str | os.PathLike):
        raise InputError(
            "Expected `backbone` to be a name such as 'hf://facebook/dinov2-small', a path or a "
            f"Keras model. Found: {source!r}."
        )
    name = None if isinstance(source, keras.layers.Layer) else os.fspath(source)
    if name and not name.startswith("hf://") and not os.path.exists(name := os.path.abspath(name)):
        raise InputError(
            f"Expected a backbone at {name}. Found nothing. A hub's is named like "
            f"hf://facebook/dinov2-small. {LOCAL_COPY}"
        )
    try:
        network, folder, revision = (
            _open(name, longest_side, stored) if name else (source, None, None)
        )
        if "normalization" in stored:
            return Fetched(network, name, revision, stored["normalization"])
        # A model of format version 2 or older was trained without the preprocessor's file.
        return Fetched(network, name, revision, hub.normalization(network, folder, not stored))
    except InputError:
        raise
    except Exception as error:  # Hubs, networks and damaged files fail in many ways.
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(f"Cannot fetch the backbone {name}: {cause}. {LOCAL_COPY}") from None
