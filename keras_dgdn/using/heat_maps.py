"""Writing each image with its heat map and its boxes drawn over it."""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.storage import replacing
from keras_dgdn.data import npz
from keras_dgdn.report.overlays import in_its_own_shape, overlay
from keras_dgdn.using import streaming
from keras_dgdn.using.naming import Namer

_LONGEST_SIDE = 2048


def _check(predictor: Predictor, paths: list[Path], folder: Path) -> None:
    if not predictor.has_heat:
        raise InputError(
            "Expected a model that gives heat maps: a classifier of the default recipe, or a model "
            "with novelty. If this is an ONNX file of an earlier release, export its model again."
        )
    streaming.require_outside(folder, paths, "the heat maps")
    folder.mkdir(parents=True, exist_ok=True)


def predictions(
    predictor: Predictor,
    paths: list[Path],
    on_error: Callable[[InputError], object] | None,
    folder: Path,
    exclude: Any = None,
) -> Iterator[Prediction]:
    """Predict for these paths, and draw each `a/b.jpg` in `folder` as `a/b.heat.png`."""
    _check(predictor, paths, folder)
    scale, namer = predictor.metadata.preprocessing, Namer()
    root = streaming.common_folder(paths)

    def write(result: Prediction, pixels: np.ndarray, stem: Path) -> Prediction:
        stem = folder / os.path.relpath(stem, root)
        with replacing(next(namer.free(stem, ".heat.png"))) as draft:
            overlay(pixels, predictor, result).save(draft, "PNG")
        return result

    def each() -> Iterator[Prediction]:
        for arrays, group in itertools.groupby(streaming.without(paths, exclude), npz.is_npz):
            for some in ([path] for path in group) if arrays else [list(group)]:
                stored = streaming.arrays_to_predict(some[0])[1] if arrays else None
                for row, result in enumerate(streaming.predictions(predictor, some, on_error)):
                    file = Path(result.file or "")
                    if stored is None:
                        pixels = in_its_own_shape(str(file), scale, _LONGEST_SIDE)
                        yield write(result, pixels, file.with_suffix(""))
                    else:
                        yield write(
                            result, scale.check(scale.filled(stored[row : row + 1]))[0], file
                        )

    return each()
