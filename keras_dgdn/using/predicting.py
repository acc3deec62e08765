"""Predicting for files, with whatever is to be written for each."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.source import AnyPath, as_path
from keras_dgdn.using import heat_maps as overlaying
from keras_dgdn.using import sorting, streaming, writing_masks


def predictions(
    predictor: Predictor,
    paths: list[Path],
    on_error: Callable[[InputError], object] | None,
    heat_maps: Path | None = None,
    sort_into: Path | None = None,
    masks: Path | None = None,
    exclude: Any = None,
) -> Iterator[Prediction]:
    """Each image's result, once any heat map or mask is drawn and any copy is made."""
    sorter = sort_into and sorting.Sorter(predictor, paths, sort_into)
    if heat_maps is None:
        results = streaming.predictions(predictor, streaming.without(paths, exclude), on_error)
    else:
        results = overlaying.predictions(predictor, paths, on_error, heat_maps, exclude)
    if masks is not None:
        results = writing_masks.written(results, predictor, paths, masks)
    return map(sorter, results) if sorter else results


def of_any(
    predictor: Predictor,
    images: Any,
    on_error: Callable[[InputError], object] | None,
    exclude: Any,
    **given: AnyPath | None,
) -> Iterator[Prediction]:
    """Do the same for images in any form. A pattern or a folder that is given takes paths."""
    folders = {name: as_path(path, name) for name, path in given.items() if path is not None}
    if exclude is None and not folders and not isinstance(images, str | os.PathLike):
        return predictor.stream(images, on_error=on_error)
    paths = [
        as_path(each, "images")
        for each in (images if isinstance(images, list | tuple) else [images])
    ]
    return predictions(predictor, paths, on_error, exclude=exclude, **folders)
