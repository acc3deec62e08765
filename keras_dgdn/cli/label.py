"""`dgdn label`."""

from pathlib import Path
from typing import Annotated

import typer

from keras_dgdn.cli import options


def label(
    images: options.Images,
    labels: Annotated[
        Path, typer.Option(metavar="FILE", help="The table for the labels. It need not exist yet.")
    ],
    backbone: options.Backbone = None,
    port: options.Port = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    size: options.Size = None,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    multi_label: options.MultiLabel = False,
    exclude: options.Exclude = None,
    encoding: options.Encoding = None,
) -> None:
    """Label images on a page in your browser, with a model that learns as you go."""
    keywords = dict(locals())  # Each flag is the keyword of the same name.
    from keras_dgdn.labelling import starting

    starting.label(**keywords)
