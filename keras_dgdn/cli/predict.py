"""`dgdn predict`."""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from dgdn_runtime import Prediction
from dgdn_runtime.predictor import Predictor
from keras_dgdn.cli import console
from keras_dgdn.cli.opening import DeviceOption, JsonOption, ModelArgument, Skipped, open_classifier
from keras_dgdn.data import npz


def _predictions(
    predictor: Predictor, paths: list[Path], skipped: Skipped
) -> Iterator[tuple[str | None, Prediction]]:
    for arrays, group in itertools.groupby(paths, npz.is_npz):
        if not arrays:
            yield from (
                (result.file, result) for result in predictor.stream(group, on_error=skipped)
            )
            continue
        for path in group:
            archive = npz.Archive(path)
            images = archive.images(archive.choose("", "_test", "_train"))
            yield from (
                (f"{path}[{i}]", result) for i, result in enumerate(predictor.stream(images))
            )


def predict(
    model: ModelArgument,
    images: Annotated[list[Path], typer.Argument(help="Image files, folders or .npz files.")],
    as_json: JsonOption = False,
    device: DeviceOption = "cpu",
) -> None:
    """Classify images. Prints a line for each: file, label and probability."""
    skipped = Skipped()
    results = _predictions(open_classifier(model, device), images, skipped)
    # On a terminal the lines themselves show the progress.
    for file, result in results if sys.stdout.isatty() else console.track(results, "Predicting"):
        if as_json:
            print(
                json.dumps({"file": file, "label": result.label, "probability": result.probability})
            )
        else:
            print(f"{file}\t{result.label}\t{result.probability:.4f}")
    skipped.finish()
