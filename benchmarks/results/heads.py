"""Outlines from a few masks and numbers from a few measurements, beside the simple alternatives.

Usage: python -m benchmarks.results.heads DATA [--sets cells cracks mall blood] [--seeds 0 1 2 3 4]

DATA has those four folders. The seconds are those of a whole `train` whose features are cached, and
which has no test split to score.
"""

import argparse
import csv
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeCV

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets import folders
from dgdn_runtime.metadata import Metadata
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.depths import DepthMaps, DepthMeans
from keras_dgdn.judging import numbers, outlines
from keras_dgdn.using import opening

# How many images have a target, and the column of any numbers.
SETS = {"cells": (5, ""), "cracks": (10, ""), "mall": (50, "people"), "blood": (50, "red")}
_FOREST_PIXELS, _FOREST_IMAGES = 40_000, 24


def draw(args: argparse.Namespace, name: str, seed: int) -> list[list[dict[str, str]]]:
    """Give a draw of the training rows, and the rows to score."""
    table = folders.table(args.data / name)
    pool, scored = ([row for row in table if row["split"] == split] for split in ("train", "test"))
    if args.validation:
        pool, scored = pool[len(pool) // 3 :], pool[: len(pool) // 3]
    return [
        [pool[n] for n in np.random.default_rng(seed).permutation(len(pool))[: SETS[name][0]]],
        scored,
    ]


def mask_path(folder: Path, row: dict[str, str]) -> Path:
    """Say where a row's mask is."""
    return folder / "masks" / Path(row["file"]).with_suffix(".png").name


def mask_of(folder: Path, row: dict[str, str]) -> np.ndarray:
    """Read a row's mask, in which 255 stands for the class 1."""
    with Image.open(mask_path(folder, row)) as file:
        return np.where(np.asarray(file) == 255, 1, np.asarray(file)).astype("int8")


def in_short(found: dict[str, Any]) -> dict[str, float]:
    """Give the mean IoU, and the F1 score and the area's error of the last class."""
    last = found["classes"][-1]
    return {"IoU": found["mean_iou"], "F1": last["f1"], "area": last["area_error"]}


def _filters(path: Path) -> np.ndarray:
    """Each pixel's colours, slopes and curvatures at several scales, as ilastik has them."""
    with Image.open(path) as file:
        x, found = np.asarray(file.convert("RGB"), "float32"), list[Any]()
    for scale in (0.7, 1.6, 3.5, 8):
        a, b, c = (
            ndimage.gaussian_filter(x.mean(axis=2), scale, o) for o in ((2, 0), (0, 2), (1, 1))
        )
        gap, slope = (
            np.hypot((a - b) / 2, c),
            ndimage.gaussian_gradient_magnitude(x.mean(axis=2), scale),
        )
        found += [
            ndimage.gaussian_filter(x, (scale, scale, 0)),
            slope,
            (a + b) / 2 + gap,
            (a + b) / 2 - gap,
        ]
    return np.dstack(found).reshape(x.shape[0] * x.shape[1], -1)


def forest(folder: Path, known: list[Any], scored: list[Any], names: Any) -> dict[str, float]:
    """Score a random forest on filters of the pixels, on the first few images since it is slow."""
    x = np.vstack([_filters(folders.image_path(folder, row)) for row in known])
    y = np.concatenate([mask_of(folder, row).ravel() for row in known])
    chances = np.bincount(y)[y] ** -0.3
    rows = np.random.default_rng(0).choice(len(y), _FOREST_PIXELS, p=chances / chances.sum())
    model = RandomForestClassifier(30, min_samples_leaf=3, random_state=0).fit(x[rows], y[rows])
    truths = [mask_of(folder, row) for row in scored[:_FOREST_IMAGES]]
    given = (model.predict(_filters(folders.image_path(folder, row))) for row in scored)
    pairs = ((own.reshape(truth.shape), truth) for truth, own in zip(truths, given, strict=False))
    return in_short(outlines.score(pairs, np.arange(len(truths)), names))


def probe(folder: Path, known: list[Any], scored: list[Any], column: str) -> float:
    """Give the mean error of ridge regression on the backbone's class token."""
    x, new = (
        dgdn.embed([folders.image_path(folder, row) for row in rows])[1] for rows in (known, scored)
    )
    y, truth = (np.array([float(row[column]) for row in rows]) for rows in (known, scored))
    return float(np.abs(RidgeCV(np.logspace(-2, 5, 15)).fit(x, y).predict(new) - truth).mean())


def _train(folder: Path, known: list[Any], column: str, scratch: Path) -> tuple[dgdn.Run, float]:
    (images := scratch / "images").mkdir()
    (masks := scratch / "masks").mkdir()
    for row in (row for row in folders.table(folder) if row["split"] == "train"):
        (images / row["file"]).symlink_to(folders.image_path(folder, row).resolve())
    with (scratch / "known.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["file", column], *([r["file"], r.get(column)] for r in known)])
    for row in () if column else known:
        shutil.copy(mask_path(folder, row), masks)
    given: Any = {"labels": file.name, "number_column": column} if column else {"masks": masks}
    data = dgdn.read_images(images, backbone=flags.BACKBONE, **given)
    backbone = (DepthMeans if column else DepthMaps)(flags.BACKBONE, data.image_shape)
    open_cache(backbone, data.preprocessing).keep(data.train.x.subset(data.train.labeled()))
    started = time.perf_counter()
    return dgdn.train(
        images, out=scratch / "run", progress=False, **given
    ), time.perf_counter() - started


def _keep_features(about: Metadata, paths: list[Path]) -> None:
    """The scored images' features are then computed once for all the draws."""
    scale = about.preprocessing
    backbone = (DepthMeans if about.number_names else DepthMaps)(flags.BACKBONE, scale.image_shape)
    open_cache(backbone, scale).keep(np.array(list(map(scale.read, paths))))


def one_draw(args: argparse.Namespace, name: str, seed: int) -> dict[str, float]:
    """Train on one draw, and give its figures."""
    folder, column, (known, scored) = args.data / name, SETS[name][1], draw(args, name, seed)
    paths = [folders.image_path(folder, row) for row in scored]
    with tempfile.TemporaryDirectory() as scratch:
        run, seconds = _train(folder, known, column, Path(scratch))
        served = opening.open_predictor(run.path / "model.onnx", known_images=True)
        _keep_features(served.metadata, paths)
        results, units, estimate = (
            served.predict(paths),
            np.arange(len(paths)),
            run.metrics["estimate"],
        )
    if column:
        truth = np.array([float(row[column]) for row in scored])
        found = numbers.score(numbers.Estimates.of(results, truth, units))
        median = np.abs(np.median([float(row[column]) for row in known]) - truth).mean()
        own = {key: found[key] for key in ("error", "held", "width")} | {
            "estimate": estimate["error"]
        }
        own |= {"warned": len(estimate["warnings"]), "median": median}
        return own | {"probe": probe(folder, known, scored, column), "seconds": seconds}
    names = served.metadata.outline_names
    pairs = [(each.mask, mask_of(folder, row)) for each, row in zip(results, scored, strict=True)]
    own = in_short(outlines.score(pairs, units, names)) | {"estimate": estimate["mean_iou"]}
    plain = {
        f"forest's {key}": value for key, value in forest(folder, known, scored, names).items()
    }
    return own | plain | {"seconds": seconds}


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    args = flags.parse(parser)
    for name in args.sets:
        rows = []
        for seed in [*args.seeds, None]:
            rows += [] if seed is None else [one_draw(args, name, seed)]
            shown = rows[-1:] if seed is not None else rows
            means = {key: round(float(np.mean([row[key] for row in shown])), 3) for key in rows[0]}
            print(
                f"{name}, {'mean' if seed is None else f'draw {seed}'}: {json.dumps(means)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
