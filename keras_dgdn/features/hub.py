"""A network in the form of a model hub: its files, its size of image, and its pixels' scale."""

import contextlib
import json
from pathlib import Path
from typing import Any

import keras

from dgdn_runtime import InputError

# The sides at which a network sees images. Below the least, features lose much of their worth.
_SIDES = (168, 224, 336, 448)
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_PREPROCESSOR = "preprocessor_config.json"
# The first of these that a repository has holds its weights, or lists the files that do.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "model.weights.h5",
    "model.weights.json",
)


def library() -> Any:
    """KerasHub."""
    try:
        import keras_hub
    except Exception as error:  # Beside too new a Keras it fails with other errors too.
        raise InputError(
            f"A pretrained backbone needs KerasHub, which cannot be imported ({error}). Install "
            "keras-dgdn with its `backbones` extra: pip install 'keras-dgdn[backbones]'."
        ) from None
    return keras_hub


def _read(folder: str | Path, name: str) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if (path := Path(folder, name)).is_file() else {}


def download(name: str, pinned: str | None) -> tuple[str, str]:
    """The folder of `hf://owner/repo[@revision]` in the hub's cache, and its commit."""
    from huggingface_hub import errors, hf_hub_download

    repository, _, revision = name.removeprefix("hf://").rstrip("/").partition("@")
    config = hf_hub_download(repository, "config.json", revision=pinned or revision or None)
    folder = Path(config).parent

    def fetched(file: str) -> bool:
        """Every file comes from that one commit, even if the branch moves meanwhile."""
        with contextlib.suppress(errors.EntryNotFoundError):
            return bool(hf_hub_download(repository, file, revision=folder.name))
        return False

    weights = next(filter(fetched, _WEIGHTS), "")
    shards = _read(folder, weights)["weight_map"].values() if weights.endswith("json") else []
    own = "registered_name" in _read(folder, "config.json")
    for file in {
        *keras.tree.flatten(list(shards)),
        "image_converter.json" if own else _PREPROCESSOR,
    }:
        fetched(file)
    return str(folder), folder.name


def network_in(folder: str, longest_side: int) -> Any:
    """The network, for images of a whole number of its patches and about this side or more."""
    config = _read(folder, "config.json")
    side, patch = (
        next((s for s in _SIDES if s >= longest_side), _SIDES[-1]),
        config.get("patch_size"),
    )
    if isinstance(patch, int):
        # KerasHub can stretch the learned positions of a DINO, but of no other transformer.
        fixed = not config.get("model_type", "dino").startswith("dino")
        side = config["image_size"] if fixed else -(-side // patch) * patch
    shape = (side, side, 3)
    return library().models.Backbone.from_preset(folder, image_shape=shape, dtype="float32")


def normalization(network: Any, folder: str | None, preprocessor: bool) -> Any:
    """Each channel's factor and offset for pixels from 0 to 1, or None for raw pixels."""
    if not type(network).__module__.startswith("keras_hub."):
        return None
    stated = _read(folder, _PREPROCESSOR) if folder and preprocessor else {}
    if folder and not stated:
        converter = library().layers.ImageConverter.from_preset(folder)
        if converter is not None and converter.scale is not None:
            factor, offset = keras.tree.flatten(converter.scale), converter.offset or 0.0
            return [255 * each for each in factor], keras.tree.flatten(offset)
    if not stated.get("do_normalize", True):
        return [1.0], [0.0]
    means, deviations = (keras.tree.flatten((_IMAGENET | stated)[name]) for name in _IMAGENET)
    pairs = zip(means, deviations, strict=True)
    return [1 / each for each in deviations], [-mean / each for mean, each in pairs]
