"""Opening what a command's MODEL argument names."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import dgdn_runtime
from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.cli import console

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A .keras or an .onnx file.")]
DeviceOption = Annotated[str, typer.Option(help="Where an ONNX file runs: cpu or cuda.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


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


def open_classifier(path: Path, device: str) -> Predictor:
    """A model with labels, from either kind of file."""
    _check_file(path, ".keras", ".onnx")
    predictor: Predictor
    if path.suffix.lower() == ".onnx":
        predictor = dgdn_runtime.load(path, device)
    elif device != "cpu":
        raise InputError(f"Expected an .onnx file with --device {device}. Found {path}.")
    else:
        predictor = KerasPredictor(open_keras(path))
    if not predictor.class_names:
        raise InputError(f"Expected a model with classes in {path}. Found a model of images alone.")
    return predictor


class Skipped:
    """Names each unreadable image as it is met, and makes the command fail at its end."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, error: InputError) -> None:
        self.count += 1
        console.say(f"Skipped. {error}")

    def finish(self) -> None:
        """Raise if any image was skipped."""
        if self.count:
            raise InputError(f"{self.count} of the images could not be read.")
