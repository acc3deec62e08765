"""The six sets of the headline table, as `dgdn train` reads them."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np

import keras_dgdn as dgdn
from benchmarks.sets import arrays, folders
from keras_dgdn.data.images import ImageSet

NAMES = (*folders.NAMES, "mnist", "cifar10")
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
        return folders.draw(self.y, labels, seed)


def image_set(folder: Path, backbone: str | None, size: int | None = None) -> ImageSet:
    """Read a folder with all its labels, for a model on this backbone or, with None, for none."""
    with warnings.catch_warnings(action="ignore"):
        given = folder / "images", folder / "labels.csv"
        return dgdn.read_images(*given, backbone=backbone or "none", size=size, validation=0)


def load(
    data: Path,
    cifar10: Path,
    name: str,
    backbone: str | None,
    validation: bool,
    size: int | None = None,
) -> RealSet:
    """One set. With `validation`, a third of its training split stands in for the test split."""
    if name not in ("mnist", "cifar10"):
        read = image_set(data / name, backbone, size)
        assert read.test
        names, files = read.class_names, [list(read.train.files), list(read.test.files)]
        parts = [read.train.x[:], read.train.y, read.test.x[:], read.test.y]
        group = {Path(row["file"]).name: row.get("group") for row in folders.table(data / name)}
        groups = np.array([group[Path(each).name] or each for each in files[0]])
    else:
        names = [str(number) for number in range(10)]
        parts = arrays.sample(cifar10 if name == "cifar10" else arrays.mnist_in(data), *_SAMPLE)
        files, groups = [[""] * count for count in _SAMPLE], np.arange(_SAMPLE[0])
    if validation:
        held, (x, y) = folders.held_out(groups), parts[:2]
        parts, files[1] = [x[~held], y[~held], x[held], y[held]], np.array(files[0])[held].tolist()
    x, y, x_scored, y_scored = parts
    return RealSet(name, names, x, y, x_scored, y_scored, files[1])
