"""`dgdn predict`."""

import itertools
import json
import sys
from typing import Annotated

import typer

from dgdn_runtime import InputError
from keras_dgdn.cli import console, options
from keras_dgdn.cli.opening import open_predictor, require_head
from keras_dgdn.cli.streaming import Skipped, predictions
from keras_dgdn.data.spreadsheet import write_csv


def predict(
    model: options.Model,
    images: options.AnyImages,
    as_json: options.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")] = False,
    device: options.Device = "cpu",
    beam: options.Beam = None,
    temperature: Annotated[
        float | None, typer.Option(help="Sample a caption's words at this temperature instead.")
    ] = None,
    draws: Annotated[
        int | None, typer.Option(help="Average a caption's probability over this many codes.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Fixes the sampled words.")] = None,
    backbone: options.LocalBackbone = None,
) -> None:
    """Print a line for each image: its file, then its label and probability, or its caption."""
    if as_json and as_csv:
        raise InputError("Expected one of --json and --csv. Found both.")
    skipped = Skipped()
    decoding = {"beam": beam, "temperature": temperature, "draws": draws, "seed": seed}
    predictor = require_head(open_predictor(model, device, backbone, **decoding), model)
    results = predictions(predictor, images, skipped)
    fields = ("file", "label", "probability") if predictor.class_names else ("file", "caption")
    # On a terminal the lines themselves show the progress.
    shown = results if sys.stdout.isatty() else console.track(results, "Predicting")
    rows = ([getattr(result, field) for field in fields] for result in shown)
    if as_csv:
        rounded = ([*row[:2], *(round(p, 6) for p in row[2:])] for row in rows)
        write_csv(None, itertools.chain([fields], rounded))
    elif as_json:
        for row in rows:
            print(json.dumps(dict(zip(fields, row, strict=True))))
    else:
        for row in rows:
            print(*row[:2], *(f"{p:.4f}" for p in row[2:]), sep="\t")
    skipped.finish()
