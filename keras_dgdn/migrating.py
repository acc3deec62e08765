"""Bringing what an earlier release stored up to today's form. Nothing else knows of versions.

Each function takes the plain content of a file, and gives it as this release would have written it.
The runtime, which is installed alone, reads the versions of ONNX files by itself.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dgdn_runtime import InputError

MODEL_VERSION = RUN_VERSION = 4
# The rules for reading files, in a model that is too old to name any.
FIRST_READER = 1
# The fields that an earlier recipe lacks, with the values that keep its meaning.
_ADDED_TO_RECIPES: dict[str, Any] = {
    "patches": False,
    "textures": False,
    "rare_share": 0.0,
    "borrowed": 0,
    "top_activation": True,
    "centre": 0.0,
    "code_deviation": math.exp(-2),
    "mlp_scale": 0.0,
    "places": False,
}


def recipe(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Complete the fields of a stored recipe."""
    return _ADDED_TO_RECIPES | dict(fields)


def backbone(config: Mapping[str, Any]) -> dict[str, Any]:
    """Complete what a model keeps of its backbone. Before version 3, no preprocessor was read."""
    added = {"unordered": None, "revision": None, "preprocessor": False}
    return added | {"largest_window": 224, "texture": (), "square_grid": True} | dict(config)


def model_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Give the config of a `.keras` file without its version, or refuse one that is too new."""
    config = dict(stored)
    if (version := config.pop("format_version", MODEL_VERSION)) > MODEL_VERSION:
        raise InputError(
            f"Expected model format version {MODEL_VERSION} or older. Found version {version}: "
            "upgrade keras-dgdn."
        )
    if "recipe" in config:
        config["recipe"] = recipe(config["recipe"])
    if isinstance(config.get("backbone"), dict):
        config["backbone"] = backbone(config["backbone"])
    return config


def metrics(stored: dict[str, Any], where: object) -> dict[str, Any]:
    """Complete a run's `metrics.json`, which before version 4 had no kind and one folder."""
    if (version := stored["format_version"]) > RUN_VERSION:
        raise InputError(
            f"Expected a run of format version {RUN_VERSION} or older in {where}. Found version "
            f"{version}: upgrade keras-dgdn."
        )
    several = any("mean_average_precision" in stored.get(key, ()) for key in ("estimate", "test"))
    labeled = "tags" if several else "classes"
    kind = (
        "captions" if "vocabulary" in stored else labeled if "temperature" in stored else "normal"
    )
    folders, tables = ([stored[key]] if key in stored else [] for key in ("source", "label_table"))
    return {"kind": kind, "sources": folders, "label_tables": tables} | stored


def is_older(settings: Mapping[str, Any]) -> bool:
    """Say whether these are the settings of a run that an earlier release began."""
    return settings.get("format_version", RUN_VERSION) < RUN_VERSION


def resumed(given: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Give the options that let such a run go on under its own defaults, beside those `given`."""
    version, stored = settings["format_version"], {}
    if given["minutes"] is None:
        stored["steps"] = settings["steps"]
    if "start" in settings:  # A student started from `photos` unless it was told otherwise.
        stored["start_from"] = settings["start"]
    if "recipe" in settings and not given["start_from"]:
        stored |= {"architecture": settings["architecture"], "backbone": "none"}
    found = {name: value for name, value in stored.items() if given[name] is None}
    if "recipe" in settings and given["recipe"] not in ("paper", "vae-d"):
        named = getattr(given["recipe"], "named", set()) & settings["recipe"].keys()
        changes = {name: getattr(given["recipe"], name) for name in named}
        found["recipe"] = recipe(settings["recipe"]) | changes
    found["reader"] = 2
    if version < 3:
        found |= {"cross_validate": False, "reader": FIRST_READER}
    if version < 2:
        found |= {"windows": False} | ({} if settings.get("head") else {"validation": 0})
    return found | {"resumes_older_run": True}


def changed_settings(stored: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    """Name the settings in which a run differs from the stopped one that it would resume."""
    if is_older(stored) and "recipe" in settings:
        stored = stored | {"recipe": settings["recipe"] | stored.get("recipe", {})}
    settings = {"region": None} | settings
    changed = [name for name, value in settings.items() if stored.get(name) != value]
    return changed + ["format version"] * (stored.get("format_version", 0) > RUN_VERSION)


def checkpoint(arrays: list[np.ndarray], names: list[str]) -> list[np.ndarray]:
    """Give a checkpoint's arrays for the variables with these paths.

    Before version 4, the patches' Gaussian was followed by those of a pooling layer.
    """
    if len(arrays) <= len(names):
        return arrays
    end = next(i for i, name in enumerate(names) if name.endswith("density/whitening")) + 1
    return arrays[:end] + arrays[end + len(arrays) - len(names) :]
