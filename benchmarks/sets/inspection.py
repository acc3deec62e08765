"""Tables for inspection: good images to train on, and good and faulty ones to score."""

import csv
from pathlib import Path

import numpy as np

from benchmarks.sets import folders

NAMES = ("screw", "tiles", "casting", "kolektor", "bottle")
Row = dict[str, str]


def rows(data: Path, name: str, validation: bool = False) -> list[Row]:
    """Read a set, whose files are named from `data`.

    With `validation`, a third of the training groups stands in for the test split.
    """
    found = [
        {
            "file": f"{name}/images/{Path(row['file']).name}",
            "label": row["label"],
            "group": f"{name} {row.get('group') or row['file']}",
            "split": row["split"],
        }
        for row in folders.table(data / name)
    ]
    if validation:
        found = [row for row in found if row["split"] == "train"]
        for row, held in zip(found, folders.held_out([r["group"] for r in found]), strict=True):
            row["split"] = "test" if held else "train"
    return found


def some(table: list[Row], split: str, label: str = "", most: int = -1, seed: int = 0) -> list[Row]:
    """Pick the rows of a split and perhaps of a label, or a draw of at `most` so many of them."""
    found = [row for row in table if row["split"] == split and label in ("", row["label"])]
    drawn = np.random.default_rng(seed).permutation(len(found))[:most] if most >= 0 else None
    return found if drawn is None else [found[i] for i in sorted(drawn)]


def lay_out(data: Path, table: list[Row], folder: Path) -> tuple[Path, Path]:
    """Link these rows' images into a folder, and give that with its table of labels."""
    (images := folder / "images").mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        for row in table:
            if not (link := images / row["file"].replace("/", "-")).exists():
                link.symlink_to((data / row["file"]).resolve())
            writer.writerow(row | {"file": link.name})
    return images, folder / "labels.csv"


def mask_of(data: Path, row: Row) -> Path:
    """Say where a row's mask would be."""
    return (data / row["file"].replace("/images/", "/masks/")).with_suffix(".png")
