"""What the labelling page's choices are worth, with the true labels standing in for a person.

Usage: python benchmarks/labelling.py DATA [--sets steel tiles caltech101 rare speed]

The chosen labels, of which a fifth are drawn at random, are 60% as many as the random ones beside
them. Both train the classifier of `dgdn train`, which is scored on the test split. The page's model
is solved after each label, or after five on Caltech 101. `rare` thins the tiles' defects to 3%.
"""

import argparse
import dataclasses
import itertools
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import keras_dgdn as dgdn
from keras_dgdn.choosing import curve, describing, learner, picking
from keras_dgdn.choosing.space import Space
from keras_dgdn.data.images import Grouping, ImageSet
from keras_dgdn.data.source import Source
from keras_dgdn.judging import cross_validation
from keras_dgdn.labelling.model import Images, LabelModel
from keras_dgdn.labelling.session import Change, Session
from keras_dgdn.learning import linear


def read(folder: Path, backbone: str) -> ImageSet:
    """A set with all its labels."""
    with warnings.catch_warnings(action="ignore"):
        table = folder / "labels.csv"
        return dgdn.read_images(folder / "images", table, backbone=backbone, validation=0)


def labeled(
    space: Space, truth: np.ndarray, units: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The labels that the page asks for, and the rows among them that it drew at random."""
    y, random, classes = np.full(len(truth), -1), [], truth.max() + 1
    order = np.random.default_rng(seed).permutation(len(y))
    while (done := int((y >= 0).sum())) < count:
        picks = picking.picks(space, y, learner.learn(space, y, classes, units), y < 0, order, done)
        for row, reason in itertools.islice(picks, 5 if classes > 50 else 1):
            y[row] = truth[row]
            if reason == picking.RANDOM:  # The page also counts the labeled images that it passed.
                random = order[: order.tolist().index(row) + 1].tolist()
    return y, np.array(random)


def compare(data: ImageSet, backbone: str, seeds: range) -> None:
    """Print each seed's test errors, and the page's interval."""
    assert data.test
    *_, found = describing.describe(data, backbone, list)
    train, classes, scored = data.train.subset(found.rows), len(data.class_names), data.test.y
    model = dgdn.LabeledVAE(data.image_shape, classes, backbone=backbone)
    patches: Any = model.modelled
    x, test = patches.training_inputs(train.x), patches.inputs(data.test.x[:], keep=True)
    units, count, rows = train.files.grouping().units, 600 if classes > 50 else 200, []

    def error(y: np.ndarray, fair: np.ndarray) -> float:
        weights, grouping = model.targets.weights(y, model.recipe), Grouping(units, fair)
        solved = cross_validation.solve(x, patches.widths, y, weights, classes, True, grouping)
        return float(np.mean((test @ solved.kernel + solved.bias).argmax(axis=1) != scored))

    for seed in seeds:
        y, random = labeled(found.space, train.y, units, count * 6 // 10, seed)
        estimate = curve.estimate(found.space, y, classes, units, random, y[random])
        assert estimate
        low, high = estimate["interval"]
        chosen = error(y, np.isin(np.arange(len(y)), random))
        drawn = np.isin(np.arange(len(y)), np.random.default_rng(seed).permutation(len(y))[:count])
        rows.append([chosen, error(np.where(drawn, train.y, -1), drawn), low <= chosen <= high])
        print("  chosen {:.2%}, random {:.2%},".format(*rows[-1]), f"{low:.1%} to {high:.1%}")
    print("  mean: chosen {:.2%}, random {:.2%}, held {:.0%}".format(*np.mean(rows, axis=0)))


def rare(data: ImageSet, backbone: str) -> None:
    """Print the defects among the first 100 labels."""
    good, defects = (
        np.flatnonzero(data.train.y == data.class_names.index(n)) for n in ("good", "defect")
    )
    for seed in range(5):
        some = np.random.default_rng(seed).choice(defects, round(len(good) * 3 / 97), replace=False)
        thinned = dataclasses.replace(data, train=data.train.subset(np.union1d(good, some)))
        *_, found = describing.describe(thinned, backbone, list)
        train = thinned.train.subset(found.rows)
        y = labeled(found.space, train.y, train.files.grouping().units, 100, seed)[0]
        print(f"  {np.sum(y == data.train.y[defects[0]])} of {len(some)} defects, and 3 at random")


def speed(mnist: Path) -> None:
    """Print the longest time from a label to the next image, at 10,000 images and 600 labels."""
    with np.load(mnist) as stored, tempfile.TemporaryDirectory() as folder:
        np.savez(images := Path(folder, "a.npz"), x=stored["x_test"])
        session = Session(Source(images, Path(folder, "t.csv")), None, None, print)
        session.describe()
        truth = {f"a.npz[{row}]": str(label) for row, label in enumerate(stored["y_test"])}
        session.apply([Change(name, truth[name], "", "") for name in session.names[:600]])
        widths = [768] * 4 + [384, 384, 1]
        parts = [np.random.default_rng(0).standard_normal((10_000, n), "float32") for n in widths]
        space = Space(parts, linear.expected_weights(widths).tolist())
        wide = Images(session.names, np.arange(10_000), space)
        seconds: list[tuple[float, float]] = []
        for turn in range(600, 615):
            started = time.perf_counter()
            name, _ = session.next_image() or ("", "")
            session.apply([Change(name, truth[name], "model", "")])
            middle, classes = time.perf_counter(), list(session.classes())
            next(LabelModel(wide, session.book.entries(), classes, False).queue((), turn))
            seconds.append((middle - started, time.perf_counter() - middle))
    print(
        "  {:.2f} s without a backbone, and {:.2f} s at DINOv2's size".format(*np.max(seconds, 0))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--sets", nargs="+", default=["steel", "tiles", "caltech101", "rare", "speed"]
    )
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--backbone", default="hf://facebook/dinov2-small")
    args = parser.parse_args()
    for name in args.sets:
        print(name, flush=True)
        if name == "speed":
            speed(args.data / "mnist" / "mnist.npz")
        elif name == "rare":
            rare(read(args.data / "tiles", args.backbone), args.backbone)
        else:
            compare(read(args.data / name, args.backbone), args.backbone, range(args.seeds))


if __name__ == "__main__":
    main()
