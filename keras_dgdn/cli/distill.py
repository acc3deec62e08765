"""`dgdn distill`."""

from typing import Annotated, Any

import typer

from keras_dgdn.cli import flags
from keras_dgdn.progress.display import Display
from keras_dgdn.runs import distilling


@flags.of(
    distilling.distill,
    size="The longer side to resize to. It is usually 128.",
    start_from="By default none, for random weights. The preset photos is for research only.",
    backbone=flags.LOCAL_BACKBONE,
)
def distill(
    teacher: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A run's folder, a .keras or .onnx file, or a preset."
        ),
    ],
    images: flags.Folders,
    out: flags.Run,
    labels: flags.Tables = None,
    **keywords: Any,
) -> None:
    """Train a small, fast model to answer as MODEL does, and compare the two.

    MODEL is a classifier or a model of normal images. The images need no labels. If the run is
    stopped, the same command resumes it.
    """
    with Display(keywords["verbose"]) as display:
        run = distilling.distill(teacher, images, labels, out=out, progress=display, **keywords)
    print(run)
