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
        return draw(self.y, labels, seed)


def draw(truth: np.ndarray, labels: str, seed: int) -> np.ndarray:
    random, y = np.random.default_rng(seed), np.full(len(truth), -1)
    if labels == "all":
        return truth
    if labels.endswith("at random"):
        rows = random.permutation(len(y))[: int(labels.split()[0])]
    else:
        each = (np.flatnonzero(truth == number) for number in range(truth.max() + 1))
        rows = np.concatenate([random.permutation(own)[: int(labels)] for own in each])
    y[rows] = truth[rows]
    return y


def write_draw(data: Path, name: str, labels: str, seed: int, path: Path) -> Path:
    """Write a set's table with only a draw of its training labels, or only the "good" ones."""
    with (data / name / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["file"])
    training = [row for row in rows if row["split"] == "train"]
    names, truth = np.unique([row["label"] for row in training], return_inverse=True)
    kept = names[truth] == "good" if labels == "good" else draw(truth, labels, seed) >= 0
    for row, keep in zip(training, kept, strict=True):
        row["label"] *= int(keep)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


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
