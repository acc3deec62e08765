"""`dgdn predict`."""

import itertools
import json
import sys
from typing import Annotated

import typer

from dgdn_runtime import InputError
from keras_dgdn.cli import console, options
from keras_dgdn.cli.opening import open_classifier
from keras_dgdn.cli.streaming import Skipped, predictions
from keras_dgdn.data.spreadsheet import write_csv

_FIELDS = ("file", "label", "probability")


def predict(
    model: options.Model,
    images: options.AnyImages,
    as_json: options.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")] = False,
    device: options.Device = "cpu",
) -> None:
    """Classify images. Prints a line for each: file, label and probability."""
    if as_json and as_csv:
        raise InputError("Expected one of --json and --csv. Found both.")
    skipped = Skipped()
    results = predictions(open_classifier(model, device), images, skipped)
    # On a terminal the lines themselves show the progress.
    shown = results if sys.stdout.isatty() else console.track(results, "Predicting")
    rows = ((result.file, result.label, result.probability) for result in shown)
    if as_csv:
        write_csv(None, itertools.chain([_FIELDS], ((f, c, round(p, 6)) for f, c, p in rows)))
    elif as_json:
        for row in rows:
            print(json.dumps(dict(zip(_FIELDS, row, strict=True))))
    else:
        for file, label, probability in rows:
            print(f"{file}\t{label}\t{probability:.4f}")
    skipped.finish()
