"""A network in the form of a model hub: its files, its size of image, and its pixels' scale."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

# The sides at which a network sees images. Below the least, features lose much of their worth.
_SIDES = (168, 224, 336, 448)
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
# The first of these that a repository has holds its weights, or lists the files that do.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "model.weights.h5",
    "model.weights.json",
)


def read(folder: Path, name: str) -> dict[str, Any]:
    """Read one of a model's JSON files. A file that is not there reads as empty."""
    return json.loads(path.read_bytes()) if (path := folder / name).is_file() else {}


def download(name: str, pinned: str | None) -> Path:
    """Fetch `hf://owner/repo[@revision]` into the hub's cache, in a folder named for its commit."""
    from huggingface_hub import constants, errors, hf_hub_download

    repository, _, revision = name.removeprefix("hf://").rstrip("/").partition("@")
    unreached = ConnectionError(
        f"its hub at {constants.ENDPOINT} cannot be reached, and it has not been downloaded before"
    )
    try:
        folder = Path(
            hf_hub_download(repository, CONFIG, revision=pinned or revision or None)
        ).parent
    except errors.LocalEntryNotFoundError:
        raise unreached from None

    unanswered: list[bool] = []

    def fetched(file: str) -> bool:
        """Every file comes from that one commit, even if the branch moves meanwhile."""
        try:
            return bool(hf_hub_download(repository, file, revision=folder.name))
        except errors.EntryNotFoundError as error:
            # Some mirrors answer for a missing file as if they were down, so the others are tried.
            unanswered.append(isinstance(error, errors.LocalEntryNotFoundError))
            return False

    weights = next(filter(fetched, _WEIGHTS), "")
    if not weights and all(unanswered):
        raise unreached
    shards = read(folder, weights)["weight_map"].values() if weights.endswith("json") else []
    own = "registered_name" in read(folder, CONFIG)
    files = {str(file) for shard in shards for file in np.ravel(shard)}
    for file in files | {"image_converter.json" if own else PREPROCESSOR}:
        fetched(file)
    return folder


def side_for(config: Mapping[str, Any], longest_side: int) -> int:
    """Choose the side at which a network sees images: whole patches, and about theirs or more."""
    side = next((each for each in _SIDES if each >= longest_side), _SIDES[-1])
    if not isinstance(patch := config.get("patch_size"), int):
        return side
    # The learned positions of a DINO can be stretched, but those of no other transformer.
    fixed = not config.get("model_type", "dino").startswith("dino")
    return config["image_size"] if fixed else -(-side // patch) * patch


def normalization(stated: Mapping[str, Any]) -> tuple[list[float], list[float]]:
    """Give each channel's factor and offset for pixels from 0 to 1, as a preprocessor states."""
    if not stated.get("do_normalize", True):
        return [1.0], [0.0]
    means, deviations = (np.ravel(stated.get(name, usual)) for name, usual in _IMAGENET.items())
    return (1 / deviations).tolist(), (-means / deviations).tolist()
