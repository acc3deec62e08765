"""`dgdn train`."""

from typing import Annotated, Any, Literal

import typer

from dgdn_runtime import InputError
from keras_dgdn.cli import console, options, run_folder
from keras_dgdn.cli.check import no_estimate, require_targets
from keras_dgdn.cli.opening import open_keras
from keras_dgdn.data import photographs, reading
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.data.tables import Columns
from keras_dgdn.training import sizing
from keras_dgdn.training.length import check_request


def train(
    images: options.Images,
    out: options.Run,
    labels: options.Labels = None,
    captions: options.Captions = None,
    seed: options.Seed = 0,
    steps: Annotated[
        int | None, typer.Option(help="The run's length. By default, it follows the data.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="The run's length as a time.")] = None,
    augment: Annotated[
        Literal["upright", "photo", "overhead", "none"] | None,
        typer.Option(help="What leaves a label unchanged. The default, upright, never mirrors."),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A frozen pretrained network, such as hf://facebook/dinov2-small, or its path.",
        ),
    ] = None,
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
    overwrite: options.Overwrite = False,
) -> None:
    """Train a classifier or a captioner, and write its model files and a report in RUN.

    Without labels or captions it trains a model of the images alone. If the run is stopped, the
    same command resumes it.
    """
    check_request(steps=steps, minutes=minutes)
    if start_from and (recipe or architecture):
        raise InputError("Expected no --recipe or --architecture: --start-from brings its own.")
    if out.resolve() == images.resolve():
        raise InputError(f"Expected a folder of its own for the run. Found the images' own, {out}.")
    run_folder.check_free(out, overwrite)
    columns = Columns(file_column, label_column, group_column, caption_column)
    catalogue = Catalogue(images, labels, columns, captions)
    if catalogue.has_captions and (head or start_from):
        raise InputError("Expected no --head or --start-from with captions.")
    if not catalogue.has_captions and (cell or two_step):
        raise InputError("Expected captions with --cell or --two-step. Found none.")
    earlier = open_keras(start_from, backbone) if start_from else None
    data = reading.prepare(
        catalogue,
        size=size,
        at_most=sizing.longest_side(minutes, bool(backbone)),
        like=earlier and earlier.pixel_scale.get(),
        validation=validation,
        seed=seed,
        trained_on=run_folder.trained_labels(start_from) if start_from else (),
        track=console.track,
    )
    console.tell(catalogue)
    if data.class_names or catalogue.has_captions or labels or head or compare or earlier:
        require_targets(data)
    elif len(data.train.y) < 2:
        raise InputError(f"Expected at least two images to train on. Found {len(data.train.y)}.")
    else:
        console.say("No image has a label or a caption, so the model is one of the images alone.")
    if not (backbone or earlier) and photographs.look_like_photographs(data):
        console.say(photographs.ADVICE)
    if compare and not (data.validation or data.test):
        raise InputError(f"Expected held-out labels for --compare. {no_estimate(data)}")
    if compare and UNLABELED not in data.train.y:
        raise InputError("Expected unlabeled images for --compare. Found that all are labeled.")
    console.start_keras()
    from keras_dgdn.backbones.backbone import Backbone
    from keras_dgdn.cli import fitting, running

    given: dict[str, Any] = {"recipe": recipe, "architecture": architecture, "augment": augment}
    given |= {"head": head, "cell": cell, "two_step": two_step}
    if backbone and not earlier:
        given["backbone"] = Backbone(backbone, data.image_shape)
    keywords = {name: value for name, value in given.items() if value} | {"seed": seed}
    plan = fitting.Plan(keywords, steps, minutes, earlier)
    with run_folder.resumable(out):
        running.run(catalogue, data, plan, out, overwrite, compare)
