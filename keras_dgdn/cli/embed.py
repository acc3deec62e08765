"""`dgdn embed`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from dgdn_runtime import InputError
from dgdn_runtime.storage import replacing
from keras_dgdn.cli import console, flags
from keras_dgdn.data.spreadsheet import write_csv
from keras_dgdn.using.opening import open_predictor
from keras_dgdn.using.predicting import predictions


@flags.adding("exclude")
def embed(
    model: flags.Model,
    images: flags.AnyImages,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv or an .npz file. By default, CSV is printed."),
    ] = None,
    overwrite: flags.Overwrite = False,
    device: flags.Device = "cpu",
    backbone: flags.LocalBackbone = None,
    **keywords: Any,
) -> None:
    """Write each image's code with its file name."""
    console.check_output(out, overwrite, ".csv", ".npz")
    predictor, skipped = open_predictor(model, device, backbone), console.Skipped()
    found = console.counted(predictions(predictor, images, skipped, **keywords), "Encoding")
    if (first := next(found, None)) is None:
        raise InputError("Expected readable images. Found none.")
    results = itertools.chain([first], found)
    if out and out.suffix.lower() == ".npz":
        files, codes = zip(*((result.file, result.code) for result in results), strict=True)
        with replacing(out) as draft, draft.open("wb") as file:
            np.savez(file, files=files, codes=codes)
    else:
        header = ["file", *(f"code_{i}" for i in range(len(first.code)))]
        write_csv(out, itertools.chain([header], ([r.file, *r.code] for r in results)))
    skipped.finish()
