"""`dgdn thresholds`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from keras_dgdn.cli import flags
from keras_dgdn.options import PROMISES
from keras_dgdn.runs.run import Run


@flags.adding(*PROMISES)
def thresholds(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")],
    clear: Annotated[
        bool, typer.Option("--clear", help="First drop the promises that the run has.")
    ] = False,
    backbone: flags.LocalBackbone = None,
    **keywords: Any,
) -> None:
    """Give a run new thresholds, in its model, its ONNX file, its metrics and its report.

    The promises that it has made stay, unless they are named again. The images are not needed.
    """
    (opened := Run(run, backbone=backbone)).set_thresholds(**keywords, clear=clear)
    print(opened)
