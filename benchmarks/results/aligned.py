"""The default from scratch beside logistic regression on the pixels, on aligned images.

Usage: python -m benchmarks.results.aligned DATA [--sets shadows] [--seeds 0 1] [--steps 300]

In most of these small grey sets each thing has its place, as in medical scans. Some are real, and
the others are real images with a made-up class painted in.
"""

import argparse
import csv
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

import keras_dgdn as dgdn
from benchmarks.common import flags

SIDE, _IMAGES = 48, 1200
# A class has at least so many labels, and a set of two classes has so many in each.
_LABELS, _LABELS_OF_TWO = 10, 50
Drawn = tuple[np.ndarray, np.ndarray]


@functools.cache
def _folder(data: Path, name: str, split: str) -> Drawn:
    with (data / name / "labels.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    planes = []
    for row in rows:
        with Image.open(data / name / "images" / Path(row["file"]).name) as image:
            image.draft("L", (SIDE, SIDE))
            planes.append(np.asarray(image.convert("L").resize((SIDE, SIDE)), "float32"))
    return np.stack(planes), np.unique([row["label"] for row in rows], return_inverse=True)[1]


def _some(drawn: Drawn, random: np.random.Generator) -> Drawn:
    rows = random.permutation(len(drawn[0]))[:_IMAGES]
    return drawn[0][rows], drawn[1][rows]


def _blobs(centres: np.ndarray, radius: float) -> np.ndarray:
    gaps = np.mgrid[:SIDE, :SIDE] - centres[:, :, None, None]
    return np.exp(-np.square(gaps).sum(axis=1) / (2 * radius**2))


def _shadows(data: Path, split: str, random: np.random.Generator) -> Drawn:
    """Solar cells with a faint shadow. The class says in which of six places it lies."""
    x = _some(_folder(data, "solar", split), random)[0]
    y = random.integers(0, 6, len(x))
    centres = np.stack([14 + 10 * (y // 2), 18 + 12 * (y % 2)], axis=1)
    return x - 30 * _blobs(centres + random.normal(0, 1.5, centres.shape), 4), y


def _organs(data: Path, split: str, random: np.random.Generator) -> Drawn:
    """Each of eight classes is a blurred photo, which is moved a little and lies under another."""
    shapes = ndimage.gaussian_filter(_folder(data, "caltech101", "train")[0][::380], (0, 1.5, 1.5))
    x = _some(_folder(data, "caltech101", split), random)[0]
    y = random.integers(0, len(shapes), len(x))
    moved = [ndimage.shift(shapes[n], random.normal(0, 2, 2), order=1, mode="nearest") for n in y]
    return 0.7 * x + 0.3 * np.stack(moved), y


def _objects(data: Path, split: str, random: np.random.Generator) -> Drawn:
    """Every fourth class of Caltech 101, whose objects are centred and face one way."""
    x, y = _folder(data, "caltech101", split)
    return x[y % 4 == 0], y[y % 4 == 0] // 4


def _spots(data: Path, split: str, random: np.random.Generator) -> Drawn:
    """Solar cells, half of which have one small dark spot, anywhere."""
    x = _some(_folder(data, "solar", split), random)[0]
    y = random.integers(0, 2, len(x))
    return x - 70 * y[:, None, None] * _blobs(random.uniform(5, SIDE - 5, (len(x), 2)), 1), y


_MAKERS: dict[str, Callable[[Path, str, np.random.Generator], Drawn]] = {
    "shadows": _shadows,
    "organs": _organs,
    "objects": _objects,
    "solar": lambda data, split, random: _some(_folder(data, "solar", split), random),
    "spots": _spots,
}


def _pixels(x: np.ndarray, side: int) -> np.ndarray:
    planes = (Image.fromarray(each.clip(0, 255).astype("uint8")) for each in x)
    return np.array([each.resize((side, side)) for each in planes])[..., None]


def load(data: Path, name: str, validation: bool, side: int) -> list[np.ndarray]:
    """Training images and classes, then those of the test split or of a held-out third."""
    x, y = _MAKERS[name](data, "train", np.random.default_rng(0))
    if validation:
        held = np.arange(len(y)) % 3 == 0
        parts = [(x[~held], y[~held]), (x[held], y[held])]
    else:
        parts = [(x, y), _MAKERS[name](data, "test", np.random.default_rng(1))]
    return [a for x, y in parts for a in (_pixels(x, side), y)]


def errors(args: argparse.Namespace, name: str, seed: int) -> dict[str, float]:
    """One draw's errors. The regression has the best of three penalties for the scored images."""
    x, truth, x_scored, y_scored = load(args.data, name, args.validation, args.side)
    random, y, classes = np.random.default_rng(seed), np.full(len(x), -1), int(truth.max()) + 1
    for number in range(classes):
        own = random.permutation(np.flatnonzero(truth == number))
        y[own[: _LABELS if classes > 2 else _LABELS_OF_TWO]] = number
    flat, flat_scored = (np.float32(a.reshape(len(a), -1) / 255) for a in (x[y >= 0], x_scored))
    probes = (LogisticRegression(C=c, max_iter=1000).fit(flat, y[y >= 0]) for c in (0.1, 1, 10))
    found = {"pixels": min(1 - probe.score(flat_scored, y_scored) for probe in probes)}
    model = dgdn.LabeledVAE(x.shape[1:], classes, recipe=dgdn.Recipe(**args.changes), seed=seed)
    model.summarizes = False  # Predictions need none.
    model.fit(x, y, steps=args.steps, verbose=0)
    found["model"] = np.mean(model.logits(x_scored).argmax(axis=1) != y_scored)
    if model.places and model.places.counts:
        for part, factors in (("its network", [1, 0]), ("its places", [0, 1])):
            model.places.factors.assign(factors)
            found[part] = np.mean(model.logits(x_scored).argmax(axis=1) != y_scored)
    return found


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help="the folder with solar/ and caltech101/")
    parser.add_argument("--sets", nargs="+", choices=_MAKERS, default=list(_MAKERS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="labels for each")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--side", type=int, default=SIDE, help="shrink the images to this side")
    args = flags.parse(parser)
    for seed in args.seeds:
        for name in args.sets:
            each = (f"{method} {error:.1%}" for method, error in errors(args, name, seed).items())
            print(f"{name}, seed {seed}: {', '.join(each)}", flush=True)


if __name__ == "__main__":
    main()
