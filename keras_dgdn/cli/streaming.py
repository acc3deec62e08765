"""What a command's IMAGES arguments name: all as predictions, or a sample as pixels."""

import dataclasses
import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError, files
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.cli import console
from keras_dgdn.data import npz


class Skipped:
    """Names each unreadable image as it is met, and makes the command fail at its end."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, error: InputError) -> None:
        self.count += 1
        console.say(f"Skipped. {error}")

    def finish(self) -> None:
        """Raise if any image was skipped."""
        if self.count:
            raise InputError(f"{self.count} of the images could not be read.")


def predictions(predictor: Predictor, paths: list[Path], skipped: Skipped) -> Iterator[Any]:
    """A `Prediction` with a `file` for each image; of an `.npz` with splits, for the test split."""
    for arrays, group in itertools.groupby(paths, npz.is_npz):
        if not arrays:
            yield from predictor.stream(group, on_error=skipped)
            continue
        for path in group:
            archive = npz.Archive(path)
            key = archive.choose("", "_test", "_train")
            for row, result in enumerate(predictor.stream(archive.images(key))):
                yield dataclasses.replace(result, file=str(path.with_name(archive.name(key, row))))


def sample_images(source: Path, pixels: Preprocessing, most: int) -> np.ndarray:
    """Images in random order, since a folder's come class by class."""
    chooser = random.Random(0)
    if npz.is_npz(source):
        archive = npz.Archive(source)
        images = archive.images(archive.choose("", "_train", "_test"))
        rows = chooser.sample(range(len(images)), min(len(images), most))
        return pixels.cast(pixels.check(images[rows]))
    if not source.is_dir():
        raise InputError(f"Expected a folder or an .npz file at {source}. Found neither.")
    paths = sorted(files.images_in(str(source)))
    arrays = []
    for path in console.track(chooser.sample(paths, min(len(paths), most)), "Reading"):
        try:
            arrays.append(pixels.read(path))
        except InputError as error:
            console.say(f"Skipped. {error}")
    if not arrays:
        raise InputError(f"Expected readable images in {source}. Found none.")
    return pixels.check(arrays)
