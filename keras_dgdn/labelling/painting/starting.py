"""Reading a folder for the page, and giving the page's routes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from fastapi import APIRouter

from dgdn_runtime import InputError
from keras_dgdn.data import reading
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.source import Source, as_path
from keras_dgdn.features.sources import USUAL
from keras_dgdn.labelling.handing_over import training_command
from keras_dgdn.labelling.painting import canvas
from keras_dgdn.labelling.painting.helper import Helper
from keras_dgdn.labelling.painting.routes import routes
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter


def _require_apart(folder: Path, images: Path) -> None:
    if images.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"Expected a folder of its own for the masks. Found the images in {folder}."
        )


@contextlib.contextmanager
def opened(source: Source, options: Options, reporter: Reporter) -> Iterator[APIRouter]:
    """Yield the routes for painting on the training images, while their masks' folder is held."""
    if options.backbone == "none":
        raise InputError("Expected a backbone with --masks.")
    _require_apart(folder := as_path(source.masks, "masks"), source.path)
    if not source.path.is_dir():
        raise InputError(f"Expected a folder of images at {source.path}. Found none.")
    with canvas.claimed(folder):
        catalogue = source.catalogue()
        data = reading.prepare(catalogue, Resizing.of(options), validation=0, track=reporter.track)
        reporter.tell(catalogue)
        painted = canvas.Canvas(catalogue, folder)
        helper = Helper(data, options.backbone or USUAL, painted)
        reporter.say(f"Each stroke is saved at once, in {folder}. Ctrl-C ends the page.")
        yield routes(
            catalogue,
            painted,
            helper,
            command := training_command(source, options.backbone, options.size),
        )
    reporter.say(f"To train on these masks, run: {command}")
