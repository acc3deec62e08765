"""The paper's Figure 1 on Tiny ImageNet: accuracy against the share of the images with a label.

Usage: python -m benchmarks.paper.figure_1 tiny-imagenet-200 [--seeds 0] [--picture FILE]

Each run is added to `--results` as it ends, so the same command goes on after a stop.
"""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets import folders
from dgdn_runtime.preprocessing import Preprocessing

_CLASSES, _SIDE, _STEPS, _EACH = 20, 32, 1500, 500
_SHARES, _WAYS = (0.01, 0.1, 0.3, 1.0), ("With the unlabeled images", "The labels alone")


def read(folder: Path) -> list[np.ndarray]:
    """Give the first classes' training images and labels, and then their validation ones."""
    names = (folder / "wnids.txt").read_text().split()[:_CLASSES]
    train = [(path, name) for name in names for path in sorted(folder.glob(f"train/{name}/*/*"))]
    lines = (line.split() for line in (folder / "val/val_annotations.txt").read_text().splitlines())
    held = [(folder / "val/images" / file, name) for file, name, *_ in lines if name in names]
    scale, found = Preprocessing((_SIDE, _SIDE, 3), 0.0, 255.0, 255.0), []
    for pairs in (train, held):
        found.append(np.stack([scale.read(path) for path, _ in pairs]))
        found.append(np.array([names.index(name) for _, name in pairs]))
    return found


def accuracy(data: list[np.ndarray], share: float, alone: bool, seed: int) -> float:
    """Train the default from scratch on this share of each class's labels."""
    x, truth, x_held, y_held = data
    y = folders.draw(truth, str(round(share * _EACH)), seed)
    rows = y >= 0 if alone else slice(None)
    model = dgdn.LabeledVAE(x.shape[1:], _CLASSES, augment="photo", seed=seed)
    model.summarizes = False
    model.fit(x[rows], y[rows], steps=_STEPS, verbose=0)
    return float(np.mean(model.predict(x_held, verbose=0).argmax(axis=1) == y_held))


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--results", type=Path, default=Path("figure-1.jsonl"))
    parser.add_argument("--picture", type=Path, default=Path("figure-1.png"))
    args = parser.parse_args()
    args.results.touch()
    done, data = dict(map(json.loads, args.results.read_text().splitlines())), read(args.folder)
    axes = (figure := Figure((5.5, 3.5), layout="constrained")).subplots()
    for alone, way in enumerate(_WAYS):
        means = []
        for share in _SHARES:
            runs = [(share, bool(alone) or share == 1, seed) for seed in args.seeds]
            for run in (run for run in runs if str(run) not in done):
                done[str(run)] = accuracy(data, *run)
                with args.results.open("a") as file:
                    print(json.dumps([str(run), done[str(run)]]), file=file)
            means.append(100 * np.mean(found := [done[str(run)] for run in runs]))
            print(f"{way}, {share:.0%}:", *(f"{each:.1%}" for each in found), flush=True)
        axes.plot(100 * np.array(_SHARES), means, "o-", label=way)
    axes.set(xlabel="Labeled images, %", ylabel="Accuracy, %")
    axes.legend()
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()
