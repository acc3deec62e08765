"""The tables of the sets that are a folder with `images/` and `labels.csv`, and draws of labels.

This module does not import Keras, so a script that times other processes stays small.
"""

import csv
from pathlib import Path
from typing import Any

import numpy as np

NAMES = ("steel", "tiles", "solar", "caltech101")


def table(folder: Path) -> list[dict[str, str]]:
    """Read a set's rows. Each has `file`, `label` and `split`, and in some sets a `group`."""
    with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def image_path(folder: Path, row: dict[str, str]) -> Path:
    """Say where the image of a row of the table is."""
    return folder / "images" / Path(row["file"]).name


def held_out(groups: Any) -> np.ndarray:
    """Say which images are in a fixed third of the groups."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % 3 == 0


def draw(truth: np.ndarray, labels: str, seed: int) -> np.ndarray:
    """Put -1 in place of all but some labels: "5" a class, "100 at random", or "all"."""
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


def write_draw(folder: Path, labels: str, seed: int, path: Path) -> Path:
    """Write a set's table with only a draw of its training labels, or only the "good" ones."""
    rows = sorted(table(folder), key=lambda row: row["file"])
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
