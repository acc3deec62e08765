"""Writing each image's mask, and a table of its classes' counts and areas."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, Prediction, masks
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.storage import replacing
from keras_dgdn.data.spreadsheet import write_csv
from keras_dgdn.using import streaming
from keras_dgdn.using.naming import Namer

TABLE = "areas.csv"


def totals(result: Prediction, predictor: Predictor) -> dict[str, int]:
    """Give each class's number of regions and its area in pixels, under a table's headers."""
    found: dict[str, int] = {}
    for name in predictor.metadata.outline_names[1:]:
        areas = [region.area for region in result.regions or () if region.label == name]
        found |= {f"count of {name}": len(areas), f"area of {name}": sum(areas)}
    return found


def written(
    results: Iterable[Prediction], predictor: Predictor, paths: list[Path], folder: Path
) -> Iterator[Prediction]:
    """Write the mask of each `a/b.jpg` in `folder` as `a/b.png`, and last of all the table."""
    if not (names := predictor.metadata.outline_names):
        raise InputError("Expected a model of outlines with --masks. Found another.")
    streaming.require_outside(folder, paths, "the masks")
    # Masks that a person has drawn have the same names, and must never be replaced.
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"Expected a new or empty folder for the masks. Found files in {folder}.")
    root, namer, rows = streaming.common_folder(paths), Namer(), list[dict[str, Any]]()

    def each() -> Iterator[Prediction]:
        for result in results:
            assert result.mask is not None
            file = str(result.file)
            stem = os.path.relpath(file if file.endswith("]") else os.path.splitext(file)[0], root)
            with replacing(next(namer.free(folder / stem, ".png"))) as draft:
                draft.write_bytes(masks.as_png(result.mask, names))
            rows.append({"file": file} | totals(result, predictor))
            yield result
        if rows:
            write_csv(folder / TABLE, [rows[0], *(row.values() for row in rows)])

    return each()
