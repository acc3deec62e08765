"""Caltech 101 from scratch, with 30 labels a class: the paper's network, and the default.

Usage: python -m benchmarks.paper.caltech101 DATA [--minutes 6]

The `paper` recipe has images of 128 pixels, and the settings that `paper.tables search` chose on
CIFAR-10. It answers with one pass. The preset `caltech101` is the run from a pretrained start.
"""

from pathlib import Path

import numpy as np

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.paper import tables
from benchmarks.sets import real


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=6)
    parser.add_argument("--recipes", nargs="+", default=["paper", "default"])
    args = flags.parse(parser)

    tuned = tables.chosen(tables.Runs({}, tables.RESULTS), "cifar10") | {"inference": "mean"}
    for name in args.recipes:
        size = 128 if name == "paper" else None
        data = real.load(args.data, Path(), "caltech101", None, args.validation, size)
        recipe = dgdn.Recipe.paper(**tuned | args.changes) if size else dgdn.Recipe(**args.changes)
        model = dgdn.LabeledVAE(data.x.shape[1:], data.class_names, recipe=recipe, seed=0)
        model.summarizes = False
        model.fit(data.x, data.y, minutes=args.minutes, verbose=0)
        wrong = model.predict(data.x_scored, draws=0, verbose=0).argmax(axis=1) != data.y_scored
        print(
            f"{name}: {np.mean(wrong):.2%} of {len(wrong):,} wrong, after "
            f"{int(model.optimizer.iterations.numpy()):,} steps of {model.architecture} on "
            f"images of {data.x.shape[1:]}",
            flush=True,
        )


if __name__ == "__main__":
    main()
