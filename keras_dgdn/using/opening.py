"""Opening a model by its file or by a preset's name."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dgdn_runtime
from dgdn_runtime import InputError, presets
from dgdn_runtime.manifest import KERAS
from dgdn_runtime.predictor import Predictor
from keras_dgdn import kinds
from keras_dgdn.data.source import AnyPath
from keras_dgdn.features.backbone import standing_in
from keras_dgdn.model_predictor import ModelPredictor
from keras_dgdn.starting_keras import start_keras
from keras_dgdn.targets.heads import HeadTarget
from keras_dgdn.trained_model import TrainedModel
from keras_dgdn.using.cached_export import with_cache

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE


def _locate(model: AnyPath, *suffixes: str) -> Path | presets.Preset:
    expected = f"a {' or '.join(suffixes)} model"
    if not presets.is_model_file(model):
        return presets.find(model, f"{expected}, or ")
    if not (path := Path(model)).is_file() or path.suffix.lower() not in suffixes:
        found = (
            "a folder" if path.is_dir() else "another kind of file" if path.exists() else "nothing"
        )
        raise InputError(f"Expected {expected} at {path}. Found {found}.")
    return path


def _keras_file(model: AnyPath) -> Path:
    path = _locate(model, ".keras")
    return path if isinstance(path, Path) else path.file(KERAS)


def open_keras(model: AnyPath, backbone: Any = None, any_kind: bool = False) -> "ImageVAE":
    """Open the DGDN in a `.keras` file or a preset or, with `any_kind`, any other of our models."""
    path = _keras_file(model)
    start_keras()
    from keras_dgdn.zoo.loading import load

    loaded = load(path, backbone=backbone)
    if not (any_kind or hasattr(loaded, "architecture")):
        raise InputError(
            f"Expected a DGDN in {path}. Found a model of the class {type(loaded).__name__}, "
            "which this command does not take."
        )
    return loaded


def open_model(model: AnyPath, backbone: Any = None) -> TrainedModel:
    """Open a `.keras` file or a preset. Keras is not loaded for a model in closed form."""
    from keras_dgdn.solved import files, heads

    path = _keras_file(model)
    with standing_in(backbone):
        solved = heads.read(os.path.abspath(path)) or files.read(os.path.abspath(path))
    return solved or open_keras(path, backbone)


def find_export(model: AnyPath) -> Path | None:
    """Find the ONNX file that `model` names or that its preset has, or give None if it has none."""
    path = _locate(model, ".keras", ".onnx")
    if not isinstance(path, Path):
        return path.onnx()
    return path if path.suffix.lower() == ".onnx" else None


def _file_of(preset: presets.Preset, device: str, needs_keras: bool) -> Path:
    """A preset's ONNX file wherever that will do, since it starts far sooner than Keras."""
    if device != "cpu":
        return preset.require_onnx()
    return (None if needs_keras else preset.onnx()) or preset.file(KERAS)


def open_predictor(
    model: AnyPath,
    device: str = "cpu",
    backbone: str | None = None,
    *,
    novelty: bool | None = False,
    perplexity: bool = False,
    known_images: bool = False,
    **search: Any,
) -> Predictor:
    """Open a model to predict with. `search` has a captioner's options, which may be None.

    With a `novelty` of None, a Keras model gives it where a run's export would. With
    `perplexity`, a preset that captions opens in Keras, which alone can give it. With
    `known_images`, an ONNX file looks for its backbone's features in the cache.
    """
    search = {name: value for name, value in search.items() if value is not None}
    if not isinstance(path := _locate(model, ".keras", ".onnx"), Path):
        kind = path.manifest.model
        lacking = (novelty and kind != "ImageVAE") or (perplexity and kind == "CaptioningVAE")
        path = _file_of(path, device, bool(backbone or search or lacking))
    if path.suffix.lower() == ".onnx":
        if backbone or search:
            raise InputError(
                f"Expected a .keras file with --{min(search, default='backbone')}. Found {path}, "
                "which holds its backbone and its search as they were exported."
            )
        served = dgdn_runtime.load(path, device)
        target = kinds.of_model(served.metadata).target
        novelty = target.always_novelty if novelty is None else novelty
        if novelty and isinstance(target, HeadTarget):
            raise InputError(f"Expected no --novelty, which a model {target.model_is} lacks.")
        if novelty and not served.has_novelty:
            raise InputError(
                f"Expected an export with novelty in {path}. Make one with `dgdn export --novelty`."
            )
        return with_cache(served, path) if known_images else served
    if device != "cpu":
        raise InputError(f"Expected an .onnx file with --device {device}. Found {path}.")
    loaded = open_model(path, backbone)
    target = kinds.of_model(loaded.metadata()).target
    novelty = (target.always_novelty or loaded.usual_novelty) if novelty is None else novelty
    return ModelPredictor(loaded, novelty, **target.search_options(**search))
