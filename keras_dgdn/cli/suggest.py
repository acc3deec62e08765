"""`dgdn suggest`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dgdn_runtime import InputError
from keras_dgdn.checks import check_output
from keras_dgdn.choosing import suggesting
from keras_dgdn.cli import console, flags
from keras_dgdn.data.source import Source
from keras_dgdn.data.spreadsheet import write_csv
from keras_dgdn.options import Options
from keras_dgdn.using.opening import open_predictor


@flags.of(
    suggesting.suggest,
    backbone="The pretrained network to choose by, or none. With MODEL, a local copy of its own.",
)
def suggest(
    model: Annotated[
        str, typer.Argument(metavar="[MODEL]", help="A .keras or .onnx file or a preset, if any.")
    ],
    images: Annotated[
        Path | None, typer.Argument(metavar="IMAGES", help="A folder or an .npz file.")
    ] = None,
    labels: flags.Labels = None,
    count: Annotated[
        int, typer.Option(min=1, max=suggesting.MAX_COUNT, help="How many to suggest.")
    ] = 50,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv file. By default, it is printed.")
    ] = None,
    overwrite: flags.Overwrite = False,
    device: flags.Device = "cpu",
    **keywords: Any,
) -> None:
    """List the images most worth labelling next, as a table to fill in and pass to --labels."""
    check_output(out, overwrite, ".csv")
    source = Source.of(images or model, labels, options := Options(**keywords))
    if images is None and device != "cpu":
        raise InputError("Expected a MODEL with --device, which says where its ONNX file runs.")
    with console.reporter() as reporter:
        if images is None:  # The one argument names the images.
            found = suggesting.without_model(source, options, count, reporter)
        else:
            predictor = open_predictor(model, device, options.backbone, known_images=True)
            found = suggesting.with_model(predictor, model, source, count, reporter)
    write_csv(out, found.table())
    console.say(
        f"Fill in the second column of the first {len(found.rows)} rows. The rows below them are "
        "what you had, so pass this table alone to `dgdn train --labels`."
    )
