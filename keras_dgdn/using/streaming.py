"""The images in files, folders and `.npz` files: all as predictions, or a sample as pixels."""

import dataclasses
import itertools
import os
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError, files
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.preprocessing import Preprocessing, as_images
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data import npz
from keras_dgdn.data.listing import Exclusion
from keras_dgdn.progress.reports import Reporter


def arrays_to_predict(path: Path) -> tuple[Callable[[int], str], np.ndarray]:
    """The images of an `.npz` file, or of its test split, after a function that names each."""
    archive = npz.Archive(path)
    key = archive.choose("", "_test", "_train")
    return lambda row: str(path.with_name(archive.name(key, row))), archive.images(key)


def require_outside(folder: Path, paths: list[Path], what: str) -> None:
    """Refuse a folder for new pictures that lies among the images which are being read."""
    if inside := [path for path in paths if folder.resolve().is_relative_to(path.resolve())]:
        raise InputError(
            f"Expected a folder for {what} outside {inside[0]}, where they would be taken for "
            f"images. Found: {folder}."
        )


def common_folder(paths: list[Path]) -> str:
    """Give the folder below which all these files and folders lie."""
    return os.path.commonpath(
        [os.path.abspath(p if p.is_dir() else p.parent) for p in paths or [Path()]]
    )


def without(paths: list[Path], exclude: Any) -> Iterator[Path]:
    """The paths, with each folder replaced by those of its images that no pattern excludes."""
    excluded = Exclusion(exclude)
    only_arrays = all(npz.is_npz(path) and not excluded(path.name) for path in paths)
    refuse_idle(excluded.counts and paths and only_arrays, "--exclude", "for an .npz file")
    for path in paths:
        if not (excluded.counts and path.is_dir()):
            yield from [] if excluded(path.name) else [path]
            continue
        for file in files.images_in(str(path)):
            yield from [] if excluded(os.path.relpath(file, path)) else [Path(file)]


def predictions(
    predictor: Predictor, paths: Iterable[Path], on_error: Callable[[InputError], object] | None
) -> Iterator[Any]:
    """A `Prediction` with a `file` for each image; of an `.npz` with splits, for the test split."""
    for arrays, group in itertools.groupby(paths, npz.is_npz):
        if not arrays:
            yield from predictor.stream(group, on_error=on_error)
            continue
        for path in group:
            scale = predictor.metadata.preprocessing
            name, images = arrays_to_predict(path)
            for row, result in enumerate(
                predictor.stream(scale.filled(as_images(images, scale.image_shape)))
            ):
                yield dataclasses.replace(result, file=name(row))


def sample_images(source: Path, pixels: Preprocessing, most: int, reporter: Reporter) -> np.ndarray:
    """Images in random order, since a folder's come class by class."""
    chooser = random.Random(0)
    if npz.is_npz(source):
        archive = npz.Archive(source)
        images = archive.images(archive.choose("", "_train", "_test"))
        rows = chooser.sample(range(len(images)), min(len(images), most))
        return pixels.cast(pixels.check(pixels.filled(images[rows])))
    if not source.is_dir():
        raise InputError(f"Expected a folder or an .npz file at {source}. Found neither.")
    paths = sorted(files.images_in(str(source)))
    arrays = []
    paths = chooser.sample(paths, min(len(paths), most))
    for path in reporter.track(paths, "Reading the images", len(paths)):
        try:
            arrays.append(pixels.read(path))
        except InputError as error:
            reporter.say(f"Skipped. {error}")
    if not arrays:
        raise InputError(f"Expected readable images in {source}. Found none.")
    return pixels.check(arrays)
