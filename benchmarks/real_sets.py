"""The six sets of the headline table, as `dgdn train` reads them, and draws of their labels."""

import csv
import dataclasses
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import keras_dgdn as dgdn

FOLDERS = ("steel", "tiles", "solar", "caltech101")
NAMES = (*FOLDERS, "mnist", "cifar10")
# Of MNIST and CIFAR-10, a fixed sample of this many training and test images is used.
_SAMPLE = (2000, 1000)


@dataclasses.dataclass(frozen=True)
class RealSet:
    """Images to train on and images to score, each with its true class."""

    name: str
    class_names: list[str]
    x: np.ndarray
    y: np.ndarray
    x_scored: np.ndarray
    y_scored: np.ndarray
    scored_files: list[str]

    def draw(self, labels: str, seed: int) -> np.ndarray:
        """`y` with -1 for all but some labels: "5" a class, "100 at random", or "all"."""
        random, y = np.random.default_rng(seed), np.full(len(self.y), -1)
        if labels == "all":
            return self.y
        if labels.endswith("at random"):
            rows = random.permutation(len(y))[: int(labels.split()[0])]
        else:
            each = (np.flatnonzero(self.y == number) for number in range(len(self.class_names)))
            rows = np.concatenate([random.permutation(own)[: int(labels)] for own in each])
        y[rows] = self.y[rows]
        return y


def _held_out(groups: np.ndarray) -> np.ndarray:
    """Which images are in a fixed third of the groups."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % 3 == 0


def load(
    data: Path, cifar10: Path, name: str, backbone: Any, validation: bool, size: int | None = None
) -> RealSet:
    """One set. With `validation`, a third of its training split stands in for the test split."""
    if name in FOLDERS:
        table = data / name / "labels.csv"
        with warnings.catch_warnings(action="ignore"):
            read = dgdn.read_images(
                data / name / "images", table, backbone=backbone, size=size, validation=0
            )
        assert read.test
        names, files = read.class_names, [list(read.train.files), list(read.test.files)]
        arrays = [read.train.x[:], read.train.y, read.test.x[:], read.test.y]
        with table.open(encoding="utf-8-sig") as file:
            group = {Path(row["file"]).name: row.get("group") for row in csv.DictReader(file)}
        groups = np.array([group[Path(each).name] or each for each in files[0]])
    else:
        names, arrays = [str(number) for number in range(10)], []
        with np.load(cifar10 if name == "cifar10" else data / "mnist" / "mnist.npz") as stored:
            for split, count in zip(("train", "test"), _SAMPLE, strict=True):
                x, y = stored[f"x_{split}"], stored[f"y_{split}"].ravel().astype("int32")
                rows = np.random.default_rng(0).permutation(len(x))[:count]
                arrays += [x[rows].reshape(count, *x.shape[1:3], -1), y[rows]]
        files, groups = [[""] * count for count in _SAMPLE], np.arange(_SAMPLE[0])
    if validation:
        held, (x, y) = _held_out(groups), arrays[:2]
        arrays, files[1] = [x[~held], y[~held], x[held], y[held]], np.array(files[0])[held].tolist()
    x, y, x_scored, y_scored = arrays
    return RealSet(name, names, x, y, x_scored, y_scored, files[1])
