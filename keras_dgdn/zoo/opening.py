"""The zoo's two public functions."""

import os
from typing import Any

from dgdn_runtime import presets
from dgdn_runtime.manifest import KERAS
from keras_dgdn.zoo.loading import load


def from_preset(source: str | os.PathLike[str], *, backbone: Any = None) -> Any:
    """A trained model. Its file is checked against its SHA-256, and no code from it runs.

    Args:
        source: A name from `list_presets`, a folder that `save_to_preset` wrote, or such a
            folder's address: `https://…`, `hf://owner/repo` or `hf://owner/repo@revision`.
        backbone: A copy of the preset's backbone, as for `load`. Otherwise it is fetched.
    """
    return load(presets.find(source).file(KERAS), backbone=backbone)


def list_presets() -> list[str]:
    """The names that `from_preset` takes: the package's own, or those at `DGDN_ZOO`."""
    return presets.names()
