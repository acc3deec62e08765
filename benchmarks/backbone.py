"""Few labels on a backbone, beside logistic regression on the same features and labels.

Usage: python benchmarks/backbone.py cifar10.npz [--seeds 0 1 2]

The training images are a fixed sample, and a seed picks which of them keep their labels. Features
that are in the cache are not computed again, so set DGDN_CACHE to a new folder for a whole run's
time.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import options
from sklearn.linear_model import LogisticRegression
from splits import small_problem

import keras_dgdn as dgdn


def regression_error(
    model: Any, x: np.ndarray, y: np.ndarray, x_scored: np.ndarray, y_scored: np.ndarray
) -> float:
    """The least error of several regressions. Choosing on the scored images favours them."""
    summaries = [rows[:, : model.backbone.channels] for rows in (x, x_scored)]
    centre, spread = summaries[0].mean(axis=0), summaries[0].std(axis=0)
    maps = [
        model.modelled.in_batches(model.modelled.to_unit, rows).reshape(len(rows), -1)
        for rows in (x, x_scored)
    ]
    errors = []
    for known, scored in (summaries, [(rows - centre) / spread for rows in summaries], maps):
        for strength in (0.001, 0.01, 0.1, 1, 10):
            fitted = LogisticRegression(C=strength, max_iter=1000).fit(known, y)
            errors.append(1 - fitted.score(scored, y_scored))
    return min(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an .npz file with the keys of mnist.npz")
    parser.add_argument("--backbone", default="hf://facebook/dinov2-small")
    parser.add_argument("--labels", type=int, default=250)
    parser.add_argument("--unlabeled", type=int, default=5000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = options.parse(parser)

    recipe, errors = dgdn.Recipe.default(backbone=True, **args.changes), []
    for seed in args.seeds:
        problem = small_problem(args.data, args.labels, args.unlabeled, seed, args.validation)
        x, y, x_scored, y_scored, _ = problem
        started, classes = time.monotonic(), int(y.max()) + 1
        model = dgdn.LabeledVAE(
            x.shape[1:], classes, recipe=recipe, backbone=args.backbone, seed=seed
        )
        model.fit(x, y, verbose=0)
        features = model.modelled.inputs(x_scored, keep=True)
        ours = float(np.mean(model.predict(features, verbose=0).argmax(axis=1) != y_scored))
        minutes = (time.monotonic() - started) / 60
        theirs = regression_error(
            model, model.modelled.inputs(x[y >= 0]), y[y >= 0], features, y_scored
        )
        print(
            f"Seed {seed}: {ours:.2%} in {minutes:.1f} minutes; regression {theirs:.2%}", flush=True
        )
        errors.append((ours, theirs))
    ours, theirs = map(statistics.mean, zip(*errors, strict=True))
    print(f"Mean: {ours:.2%}; regression {theirs:.2%}; {1 - ours / theirs:.0%} lower")


if __name__ == "__main__":
    main()
