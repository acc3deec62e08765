"""Where a backbone's network comes from: a model hub, a folder, a `.keras` file or the caller."""

import hashlib
import os
from typing import Any

import keras

from dgdn_runtime import InputError

# The sides at which a hub's network sees images. Each is a whole number of DINOv2's patches, and
# below the least its features lose much of their worth.
_SIDES = (168, 224, 336, 448)
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LOCAL_COPY = (
    "To use a local copy, pass the folder with its config.json and model.safetensors, or its "
    ".keras file: `--backbone PATH` to a command, or `backbone=PATH` to a model or to `load`."
)


def checksum(network: Any) -> str:
    """SHA-256 of the weights, but for those that loading computes, whose last bits can differ."""
    digest = hashlib.sha256()
    for weight in network.weights:
        if "interpolated" not in weight.name:
            digest.update(weight.numpy().tobytes())
    return digest.hexdigest()


def _hub() -> Any:
    try:
        import huggingface_hub  # noqa: F401  KerasHub needs it, and does not install it.
        import keras_hub
    except Exception as error:  # Beside too new a Keras it fails with other errors too.
        raise InputError(
            f"A pretrained backbone needs KerasHub, which cannot be imported ({error}). Install "
            "keras-dgdn with its `backbones` extra: pip install 'keras-dgdn[backbones]'."
        ) from None
    return keras_hub


def _from_hub(name: str, side: int) -> Any:
    hub = _hub()
    return hub.models.Backbone.from_preset(name, image_shape=(side, side, 3), dtype="float32")


def normalization(network: Any, name: str | None) -> tuple[list[float], list[float]] | None:
    """For a KerasHub network, each channel's factor and offset for pixels from 0 to 1.

    Any other network takes raw pixels.
    """
    if not type(network).__module__.startswith("keras_hub."):
        return None
    if name and not name.endswith(".keras"):
        converter = _hub().layers.ImageConverter.from_preset(name)
        if converter is not None and converter.scale is not None:
            factor, offset = keras.tree.flatten(converter.scale), converter.offset or 0.0
            return [255 * each for each in factor], keras.tree.flatten(offset)
    pairs = list(zip(_IMAGENET_MEAN, _IMAGENET_DEVIATION, strict=True))
    return [1 / deviation for _, deviation in pairs], [-mean / each for mean, each in pairs]


def fetch(source: Any, longest_side: int) -> tuple[Any, str | None]:
    """The network, and the name that finds it again; None for one that was passed as an object."""
    if isinstance(source, keras.layers.Layer):
        return source, None
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "Expected `backbone` to be a name such as 'hf://facebook/dinov2-small', a path or a "
            f"Keras model. Found: {source!r}."
        )
    name = os.fspath(source)
    if not name.startswith("hf://"):
        name = os.path.abspath(name)
        if not os.path.exists(name):
            raise InputError(
                f"Expected a backbone at {name}. Found nothing. A hub's is named like "
                f"hf://facebook/dinov2-small. {LOCAL_COPY}"
            )
    try:
        if name.endswith(".keras"):
            return keras.saving.load_model(name, compile=False, safe_mode=True), name
        return _from_hub(name, next((s for s in _SIDES if s >= longest_side), _SIDES[-1])), name
    except InputError:
        raise
    except Exception as error:  # Hubs, networks and damaged files fail in many ways.
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(f"Cannot fetch the backbone {name}: {cause}. {LOCAL_COPY}") from None
