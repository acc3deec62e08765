"""Running a model over what a command's IMAGES arguments name."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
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
