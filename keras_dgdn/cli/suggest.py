"""`dgdn suggest`."""

from pathlib import Path
from typing import Annotated

import typer

from keras_dgdn.choosing import suggesting
from keras_dgdn.cli import console, options
from keras_dgdn.data.source import Source
from keras_dgdn.data.spreadsheet import write_csv
from keras_dgdn.data.tables import Columns
from keras_dgdn.using.opening import open_predictor


def suggest(
    model: Annotated[
        str, typer.Argument(metavar="[MODEL]", help="A .keras or .onnx file or a preset, if any.")
    ],
    images: Annotated[
        Path | None, typer.Argument(metavar="IMAGES", help="A folder or an .npz file.")
    ] = None,
    labels: options.Labels = None,
    count: Annotated[
        int, typer.Option(min=1, max=suggesting.MAX_COUNT, help="How many to suggest.")
    ] = 50,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv file. By default, it is printed.")
    ] = None,
    overwrite: options.Overwrite = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    multi_label: options.MultiLabel = False,
    exclude: options.Exclude = None,
    encoding: options.Encoding = None,
    device: options.Device = "cpu",
    backbone: Annotated[
        str | None,
        typer.Option(help="A pretrained network to choose by, or a local copy of the model's."),
    ] = None,
) -> None:
    """List the images most worth labelling next, as a table to fill in and pass to --labels."""
    console.check_output(out, overwrite, ".csv")
    columns = Columns(file_column, label_column, group_column, None, encoding, multi_label)
    source = Source(images or model, labels, None, columns, exclude)
    with console.reporter() as reporter:
        if images is None:  # The one argument names the images.
            found = suggesting.without_model(source, backbone, count, reporter)
        else:
            predictor = open_predictor(model, device, backbone, known_images=True)
            found = suggesting.with_model(predictor, model, source, count, reporter)
    write_csv(out, found.table())
    console.say(
        f"Fill in `label` in the first {len(found.rows)} rows. The rows below them are the "
        "labels that you had, so pass this table alone to `dgdn train --labels`."
    )
