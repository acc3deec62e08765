"""Opening what a command's MODEL argument names, and checking where it will write."""

from pathlib import Path
from typing import Any

import numpy as np

import dgdn_runtime
from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.cli import console


class KerasPredictor(Predictor):
    """A Keras model behind the runtime's interface, so that both read files the same way."""

    def __init__(self, model: Any) -> None:
        super().__init__(model._metadata())
        self._model = model

    def _run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        return self._model._run(batch, self._model.recipe.draws)


def _check_file(path: Path, *suffixes: str) -> None:
    if not path.is_file() or path.suffix.lower() not in suffixes:
        found = (
            "a folder" if path.is_dir() else "another kind of file" if path.exists() else "nothing"
        )
        raise InputError(f"Expected a {' or '.join(suffixes)} model at {path}. Found {found}.")


def open_keras(path: Path) -> Any:
    """The model in a `.keras` file."""
    _check_file(path, ".keras")
    console.start_keras()
    from keras_dgdn.models.loading import load

    return load(path)


def open_predictor(path: Path, device: str) -> Predictor:
    """The model in either kind of file."""
    _check_file(path, ".keras", ".onnx")
    if path.suffix.lower() == ".onnx":
        return dgdn_runtime.load(path, device)
    if device != "cpu":
        raise InputError(f"Expected an .onnx file with --device {device}. Found {path}.")
    return KerasPredictor(open_keras(path))


def open_classifier(path: Path, device: str) -> Predictor:
    """A model with labels."""
    predictor = open_predictor(path, device)
    if not predictor.class_names:
        raise InputError(f"Expected a model with classes in {path}. Found a model of images alone.")
    return predictor


def check_output(path: Path | None, overwrite: bool, *suffixes: str) -> None:
    """Refuse an --out of the wrong kind, or one that may hold somebody's work."""
    if path and path.suffix.lower() not in suffixes:
        raise InputError(f"Expected a name that ends in {' or '.join(suffixes)}. Found: {path}.")
    if path and path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite.")
