"""Predicting for files, with whatever is to be written for each."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.source import AnyPath, as_path
from keras_dgdn.using import heat_maps as overlaying
from keras_dgdn.using import sorting, streaming


def predictions(
    predictor: Predictor,
    paths: list[Path],
    on_error: Callable[[InputError], object] | None,
    heat_maps: Path | None = None,
    sort_into: Path | None = None,
    exclude: Any = None,
) -> Iterator[Prediction]:
    """Each image's result, once any heat map is drawn and any copy is made."""
    sorter = sort_into and sorting.Sorter(predictor, paths, sort_into)
    if heat_maps is None:
        results = streaming.predictions(predictor, streaming.without(paths, exclude), on_error)
    else:
        results = overlaying.predictions(predictor, paths, on_error, heat_maps, exclude)
    return map(sorter, results) if sorter else results


def of_any(
    predictor: Predictor,
    images: Any,
    on_error: Callable[[InputError], object] | None,
    heat_maps: AnyPath | None,
    sort_into: AnyPath | None,
    exclude: Any,
) -> Iterator[Prediction]:
    """Do the same for images in any form. Unless they are paths, the last three must be None."""
    if (heat_maps, sort_into, exclude) == (None,) * 3 and not isinstance(images, str | os.PathLike):
        return predictor.stream(images, on_error=on_error)
    paths = [
        as_path(each, "images")
        for each in (images if isinstance(images, list | tuple) else [images])
    ]
    given = {"heat_maps": heat_maps, "sort_into": sort_into}
    folders = {name: as_path(path, name) for name, path in given.items() if path is not None}
    return predictions(predictor, paths, on_error, exclude=exclude, **folders)
