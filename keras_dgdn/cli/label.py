"""`dgdn label`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from keras_dgdn.cli import flags
from keras_dgdn.labelling import starting


@flags.of(starting.label, masks="A folder for masks, which you then paint. It need not exist yet.")
def label(
    images: flags.Folder,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The table for the labels. It need not exist yet."),
    ] = None,
    port: flags.Port = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    **keywords: Any,
) -> None:
    """Label images on a page in your browser, with a model that learns as you go."""
    starting.label(images, labels, port=port, browser=browser, **keywords)
