"""`dgdn predict`."""

import itertools
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from dgdn_runtime import InputError, Prediction, Region, Tally
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.terminal import printable
from keras_dgdn.cli import console, flags
from keras_dgdn.data import tags
from keras_dgdn.data.spreadsheet import write_csv
from keras_dgdn.using import on_a_cluster, writing_masks
from keras_dgdn.using.opening import open_predictor
from keras_dgdn.using.predicting import predictions

_WORDS = {"novel": ("familiar", "novel"), "sure": ("unsure", "sure")}


def _boxes(regions: list[Region]) -> str:
    return "; ".join(" ".join(map(str, each.box)) for each in regions)


def _as_cell(field: str, value: Any) -> Any:
    if field == "regions":
        return _boxes(value)
    return tags.spell(value) if isinstance(value, list) else value


def _cells(result: Prediction, fields: list[str], predictor: Predictor) -> dict[str, Any]:
    found = {field: _as_cell(field, getattr(result, field)) for field in fields}
    if "interval" in found:
        found["low"], found["high"] = found.pop("interval")
    return found | writing_masks.totals(result, predictor)


def _as_text(field: str, cell: Any) -> str:
    if field in _WORDS:
        return _WORDS[field][cell]
    return f"{cell:.4f}" if isinstance(cell, float) else printable(str(cell))


def _print(
    predictor: Predictor, results: Iterable[Prediction], as_json: bool, as_csv: bool
) -> None:
    fields = predictor.fields
    if not (as_json or ((rule := predictor.metadata.rule) and rule.doubts)):
        fields = [field for field in fields if field != "sure"]  # It would only repeat `novel`.
    if not (as_json or (as_csv and not predictor.metadata.outline_names)):
        fields = [field for field in fields if field != "regions"]
    # On a terminal the lines themselves show the progress.
    shown = results if sys.stdout.isatty() else console.counted(results, "Predicting")
    rows = (_cells(result, fields, predictor) for result in shown)
    if as_csv:
        blank = Prediction(None, None, None, None, np.zeros(0), interval=(0, 0), regions=[])
        rounded = (
            [round(c, 6) if isinstance(c, float) else c for c in row.values()] for row in rows
        )
        write_csv(None, itertools.chain([_cells(blank, fields, predictor)], rounded))
    elif as_json:
        for result in shown:
            print(json.dumps(result.as_json(fields)))
    else:
        for row in rows:
            print(*itertools.starmap(_as_text, row.items()), sep="\t")
    sys.stdout.flush()


@flags.adding("exclude", "cluster")
def predict(
    model: flags.Model,
    images: flags.AnyImages,
    as_json: flags.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")] = False,
    device: flags.Device = "cpu",
    beam: flags.Beam = None,
    temperature: Annotated[
        float | None, typer.Option(help="Sample a caption's words at this temperature instead.")
    ] = None,
    draws: Annotated[
        int | None, typer.Option(help="Average a caption's probability over this many codes.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Fixes the sampled words.")] = None,
    novelty: flags.Novelty = False,
    backbone: flags.LocalBackbone = None,
    heat_maps: Annotated[
        Path | None, typer.Option(help="Draw in this folder where in each image the evidence is.")
    ] = None,
    sort_into: Annotated[
        Path | None, typer.Option(help="Copy each file into a folder for its answer, in this one.")
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(help="Write each image's outlines as a mask, in this new folder.")
    ] = None,
    **keywords: Any,
) -> None:
    """Print a line for each image: its file, then its label and probability, or its caption.

    A model of numbers gives the number and its interval, and a model of outlines each class's count
    and area.

    A model of images alone, and an export that has it, also give the image's novelty. With --json
    or --csv, a model that inspects parts gives each defect's box. A summary follows on standard
    error.
    """
    if as_json and as_csv:
        raise InputError("Expected one of --json and --csv. Found both.")
    skipped = console.Skipped()
    search: dict[str, Any] = {
        "beam": beam,
        "temperature": temperature,
        "draws": draws,
        "seed": seed,
    }
    predictor = open_predictor(model, device, backbone, novelty=novelty or None, **search)
    tally = Tally(predictor)
    with on_a_cluster.shared(predictor, keywords.pop("cluster")) as shared:
        results = predictions(shared, images, skipped, heat_maps, sort_into, masks, **keywords)
        _print(predictor, map(tally.add, results), as_json, as_csv)
    console.say(str(tally))
    skipped.finish()
