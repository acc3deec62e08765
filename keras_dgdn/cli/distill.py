"""`dgdn distill`."""

from typing import Annotated

import typer

from keras_dgdn.cli import options
from keras_dgdn.data.shapes import MAX_SIDE
from keras_dgdn.progress.display import Display
from keras_dgdn.runs import distilling


def distill(
    teacher: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A run's folder, a .keras or .onnx file, or a preset."
        ),
    ],
    images: options.Images,
    out: options.Run,
    labels: options.Labels = None,
    seed: options.Seed = 0,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    size: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_SIDE, help="The longer side to resize to. Usually 128."),
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="By default the preset photos; none for random weights."
        ),
    ] = None,
    backbone: options.LocalBackbone = None,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    multi_label: options.MultiLabel = False,
    exclude: options.Exclude = None,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
    verbose: options.Verbose = False,
) -> None:
    """Train a small, fast model to answer as MODEL does, and compare the two.

    MODEL is a classifier or a model of normal images. The images need no labels. If the run is
    stopped, the same command resumes it.
    """
    keywords = dict(locals())  # Each flag is the keyword of the same name.
    with Display(verbose) as display:
        run = distilling.distill(**keywords, progress=display)
    print(run)
