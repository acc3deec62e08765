"""Few-label problems cut from an `.npz` file with the keys of `mnist.npz`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

VALIDATION_IMAGES = 5000


class Problem(NamedTuple):
    """Training images with -1 for no label, and labeled images to score on."""

    x: np.ndarray
    y: np.ndarray
    x_scored: np.ndarray
    y_scored: np.ndarray
    truth: np.ndarray  # Every training image's label, for an experiment that reveals more.


def read_all(path: Path, validation: int = False) -> tuple[np.ndarray, ...]:
    """Training images and labels, then the test set's or, with `validation`, held-out ones.

    `validation` is how many to hold out, or True for the usual number.
    """
    with np.load(path) as data:
        x, y = data["x_train"], data["y_train"].ravel().astype("int32")
        if validation:
            order = np.random.default_rng(0).permutation(len(x))
            count = VALIDATION_IMAGES if validation is True else validation
            held, kept = order[-count:], order[:-count]
            x, y, x_scored, y_scored = x[kept], y[kept], x[held], y[held]
        else:
            x_scored, y_scored = data["x_test"], data["y_test"].ravel()
    shape = (*x.shape[1:], 1)[:3]
    return x.reshape(-1, *shape), y, x_scored.reshape(-1, *shape), y_scored


def sample(path: Path, training: int, test: int) -> list[np.ndarray]:
    """Give a fixed sample of so many training images and their labels, and then of test images."""
    x, y, x_test, y_test = read_all(path)
    rows, test_rows = (np.random.default_rng(0).permutation(len(each)) for each in (y, y_test))
    rows, test_rows = rows[:training], test_rows[:test]
    return [x[rows], y[rows], x_test[test_rows], y_test[test_rows].astype("int32")]


def mnist_in(data: Path) -> Path:
    """Say where MNIST is in the folder that holds the sets."""
    return data / "mnist" / "mnist.npz"


def make_problem(
    path: Path, labels: int, seed: int, imbalance: float = 1.0, validation: int = False
) -> Problem:
    """Keep `labels` labels, the same number from each class.

    Args:
        path: The data.
        labels: How many labels to keep.
        seed: Picks the labeled images, and which classes are rare.
        imbalance: Thin the unlabeled classes geometrically, the largest this many times the least.
        validation: Score on images held out of the training set, and leave the test set unread.
    """
    x, y, x_scored, y_scored = read_all(path, validation)
    random, classes = np.random.default_rng(seed), int(y.max()) + 1
    ranks = random.permutation(classes)
    rows = [random.permutation(np.flatnonzero(y == c)) for c in range(classes)]
    each = labels // classes
    labeled, pools = np.concatenate([r[:each] for r in rows]), [r[each:] for r in rows]
    if imbalance > 1:
        sizes = min(map(len, pools)) * imbalance ** (-ranks / (classes - 1))
        pools = [pool[: round(size)] for pool, size in zip(pools, sizes, strict=True)]
    chosen = np.concatenate([labeled, *pools])
    x, y, truth = x[chosen], y[chosen], y[chosen]
    y[len(labeled) :] = -1
    return Problem(x, y, x_scored, y_scored, truth)
