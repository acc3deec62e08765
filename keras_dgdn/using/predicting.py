"""Predicting for files, with whatever is to be written for each."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.predictor import Predictor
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
