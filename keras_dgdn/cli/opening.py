"""Opening what a command's MODEL argument names, and checking where it will write."""

from pathlib import Path
from typing import Any

import numpy as np

import dgdn_runtime
from dgdn_runtime import InputError, presets
from dgdn_runtime.manifest import KERAS
from dgdn_runtime.predictor import Predictor
from keras_dgdn.cli import console


class KerasPredictor(Predictor):
    """A Keras model behind the runtime's interface, so that both read files the same way.

    Attributes:
        seen: If it is a list, it collects each batch's pixels, or a backbone's features of them.
    """

    seen: Any = None

    def __init__(self, model: Any, novelty: bool = False, **decoding: Any) -> None:
        super().__init__(model._metadata())
        self.model, draws = model, model.recipe.draws
        if novelty:
            model._require_summary("--novelty")
        self._has_novelty = novelty
        if self._metadata.vocabulary:
            self._outputs = model._decoding(**decoding)
        elif decoding:
            raise InputError(f"Expected a model with captions for --{min(decoding)}.")
        else:
            self._outputs = lambda inputs: model._outputs(inputs, draws)

    def _run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        from keras import ops

        inputs = self.model._inputs(batch)
        if self.seen is not None:
            self.seen.append(inputs)
        outputs = self._outputs(inputs := ops.convert_to_tensor(inputs))
        if self._has_novelty:
            outputs |= self.model._novelty_outputs(inputs)
        return {name: ops.convert_to_numpy(value) for name, value in outputs.items()}


def _locate(model: str | Path, *suffixes: str) -> Path | presets.Preset:
    expected = f"a {' or '.join(suffixes)} model"
    if not presets.is_model_file(model):
        return presets.find(model, f"{expected}, or ")
    if not (path := Path(model)).is_file() or path.suffix.lower() not in suffixes:
        found = (
            "a folder" if path.is_dir() else "another kind of file" if path.exists() else "nothing"
        )
        raise InputError(f"Expected {expected} at {path}. Found {found}.")
    return path


def open_keras(model: str | Path, backbone: str | None = None, any_kind: bool = False) -> Any:
    """The DGDN in a `.keras` file or a preset or, with `any_kind`, one of the lecture's models."""
    path = _locate(model, ".keras")
    path = path if isinstance(path, Path) else path.file(KERAS)
    console.start_keras()
    from keras_dgdn.models.loading import load

    model = load(path, backbone=backbone)
    if not (any_kind or hasattr(model, "architecture")):
        raise InputError(
            f"Expected a DGDN in {path}. Found a {type(model).__name__}, which only Python and "
            "`dgdn pictures` take."
        )
    return model


def _file_of(preset: presets.Preset, device: str, needs_keras: bool) -> Path:
    """Its ONNX file, which starts far sooner, wherever that will do."""
    if device != "cpu":
        return preset.require_onnx()
    return (None if needs_keras else preset.onnx()) or preset.file(KERAS)


def open_predictor(
    model: str,
    device: str,
    backbone: str | None,
    novelty: bool | None = False,
    perplexity: bool = False,
    **decoding: Any,
) -> Predictor:
    """The model in a file or a preset. `decoding` has a search's options, None if not given.

    With a `novelty` of None, a Keras model gives it only if it has nothing else to give. With
    `perplexity`, a preset that captions opens in Keras, which alone can give it.
    """
    decoding = {name: value for name, value in decoding.items() if value is not None}
    if not isinstance(path := _locate(model, ".keras", ".onnx"), Path):
        kind = path.manifest.model
        lacking = (novelty and kind != "ImageVAE") or (perplexity and kind == "CaptioningVAE")
        path = _file_of(path, device, bool(backbone or decoding or lacking))
    if path.suffix.lower() == ".onnx":
        if backbone or decoding:
            raise InputError(
                f"Expected a .keras file with --{min(decoding, default='backbone')}. Found {path}, "
                "which holds its backbone and its search as they were exported."
            )
        served = dgdn_runtime.load(path, device)
        if novelty is None:
            novelty = not (served.class_names or served._metadata.vocabulary)
        if novelty and not served._has_novelty:
            raise InputError(
                f"Expected an export with novelty in {path}. Make one with `dgdn export --novelty`."
            )
        return served
    if device != "cpu":
        raise InputError(f"Expected an .onnx file with --device {device}. Found {path}.")
    loaded = open_keras(path, backbone)
    return KerasPredictor(loaded, not loaded.head if novelty is None else novelty, **decoding)


def require_head(predictor: Predictor, path: str, captions: bool = True) -> Predictor:
    """The model, if it has classes, or has captions where those will do."""
    writes = bool(predictor._metadata.vocabulary)
    if not (predictor.class_names or (captions and writes)):
        raise InputError(
            f"Expected a model with classes{' or captions' * captions} in {path}. Found a model "
            f"{'with captions' if writes else 'of images alone'}."
        )
    return predictor


def check_output(path: Path | None, overwrite: bool, *suffixes: str) -> None:
    """Refuse an --out of the wrong kind, or one that may hold somebody's work."""
    if path and path.suffix.lower() not in suffixes:
        raise InputError(f"Expected a name that ends in {' or '.join(suffixes)}. Found: {path}.")
    if path and path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite.")
