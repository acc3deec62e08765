"""Describing images by short lists of numbers, and finding the images most like one of them."""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.checks import check_whole
from keras_dgdn.data.shapes import WINDOW
from keras_dgdn.data.source import AnyPath, as_path
from keras_dgdn.features import sources
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.features.cache import open_cache
from keras_dgdn.using.opening import open_predictor
from keras_dgdn.using.predicting import predictions


class BareBackbone(Predictor):
    """An image's code is the backbone's summary of it. Features are kept for the next search."""

    def __init__(self, source: Any) -> None:
        network = sources.fetch(source, WINDOW, {}).network
        usual = zip(network.input_shape, (WINDOW, WINDOW, 3), strict=False)
        height, width, channels = (wanted or side for wanted, side in usual)
        super().__init__(Metadata(scale := Preprocessing((height, width, channels))))
        self._cache = open_cache(Backbone(source, scale.image_shape), scale)

    def compute(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        return {"code": self._cache.on_demand(batch)[:][:, : self._cache.backbone.channels]}


def open_embedder(model: AnyPath | None, backbone: Any, device: str = "cpu") -> Predictor:
    """Open a trained model or, without one, a bare backbone."""
    if model is not None:
        return open_predictor(model, device, backbone)
    if device != "cpu":
        raise InputError("Expected a MODEL with --device, which says where its ONNX file runs.")
    return BareBackbone(sources.USUAL if backbone is None else backbone)


def ranked(
    results: Iterable[Prediction], wanted: np.ndarray, count: int
) -> list[tuple[str, float]]:
    """Give the files whose codes have the largest cosine with the `wanted` one, and that cosine."""

    def cosine(code: np.ndarray) -> float:
        return float(code @ wanted / (np.linalg.norm(code) * np.linalg.norm(wanted) + 1e-12))

    pairs = ((str(each.file), cosine(each.code)) for each in results)
    return heapq.nlargest(check_whole(count, "count", 1), pairs, key=lambda pair: pair[1])


def described(
    predictor: Predictor,
    paths: list[Path],
    on_error: Callable[[InputError], object] | None,
    exclude: Any,
) -> Iterator[Prediction]:
    """Give each readable image's result, and refuse if there is none."""
    results = predictions(predictor, paths, on_error, exclude=exclude)
    if (first := next(results, None)) is None:
        raise InputError("Expected readable images. Found none.")
    yield first
    yield from results


def _results(predictor: Predictor, images: Any, exclude: Any) -> Iterator[Prediction]:
    given = [images] if isinstance(images, str | os.PathLike) else images
    return described(predictor, [as_path(each, "images") for each in given], None, exclude)


def embed(
    images: Any, model: AnyPath | None = None, *, backbone: Any = None, exclude: Any = None
) -> tuple[list[str], np.ndarray]:
    """Give the names of some images, and a row of numbers for each. Like images get like rows.

    Args:
        images: A folder, an image file or an `.npz` file, or a list of these.
        model: A trained model's file, or a preset. Without one, a bare backbone gives the rows.
        backbone: That backbone, which by default is DINOv2-small. With a model, a local copy of
            its own.
        exclude: Patterns of files to leave out.
    """
    found = list(_results(open_embedder(model, backbone), images, exclude))
    return [str(each.file) for each in found], np.array([each.code for each in found])


def most_like(
    image: Any,
    images: Any,
    model: AnyPath | None = None,
    *,
    count: int = 10,
    backbone: Any = None,
    exclude: Any = None,
) -> list[tuple[str, float]]:
    """Give the `count` images that are most like one, each with a likeness of at most 1.

    The other arguments are those of `embed`.
    """
    predictor = open_embedder(model, backbone)
    wanted = predictor.answer(image).code
    return ranked(_results(predictor, images, exclude), wanted, count)
