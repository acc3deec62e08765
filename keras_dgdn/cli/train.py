"""`dgdn train`."""

from typing import Annotated, Literal

import typer

from keras_dgdn.cli import options
from keras_dgdn.progress.display import Display
from keras_dgdn.runs import training


def train(
    images: options.Images,
    out: options.Run,
    labels: options.Labels = None,
    captions: options.Captions = None,
    seed: options.Seed = 0,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    augment: Annotated[
        Literal["upright", "photo", "overhead", "none"] | None,
        typer.Option(help="What leaves a label unchanged. The default, upright, never mirrors."),
    ] = None,
    backbone: options.Backbone = None,
    compare: Annotated[
        bool,
        typer.Option("--compare", help="Also train without the unlabeled images, and compare."),
    ] = False,
    start_from: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Start from this .keras file or preset.")
    ] = None,
    validation: options.Validation = None,
    size: options.Size = None,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    caption_column: options.CaptionColumn = None,
    group_column: options.GroupColumn = None,
    multi_label: options.MultiLabel = False,
    exclude: options.Exclude = None,
    encoding: options.Encoding = None,
    recipe: Annotated[
        Literal["default", "paper", "vae-d"] | None, typer.Option(help="How to train.")
    ] = None,
    head: Annotated[
        Literal["svm", "softmax"] | None, typer.Option(help="The classifier. By default, svm.")
    ] = None,
    cell: Annotated[
        Literal["gru", "lstm"] | None, typer.Option(help="The caption head. By default, gru.")
    ] = None,
    two_step: Annotated[
        bool,
        typer.Option("--two-step", help="Train on the images first, then only the caption head."),
    ] = False,
    architecture: Annotated[
        str | None, typer.Option(help="The network, such as '30@8/3, 80@6'.")
    ] = None,
    cross_validate: Annotated[
        bool | None,
        typer.Option(help="Judge by hiding the labels in turn. From scratch, this takes longer."),
    ] = None,
    recall: options.Recall = None,
    max_error: options.MaxError = None,
    false_alarms: options.FalseAlarms = None,
    overwrite: options.Overwrite = False,
    verbose: options.Verbose = False,
) -> None:
    """Train a classifier or a captioner, and write its model files and a report in RUN.

    Without labels or captions it trains a model of the images alone. If the run is stopped, the
    same command resumes it.
    """
    keywords = dict(locals())  # Each flag is the keyword of the same name.
    with Display(verbose) as display:
        run = training.train(**keywords, progress=display)
    print(run)
