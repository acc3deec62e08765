"""Error, training time and memory with few labels; with --compare, beside the labels alone."""

import argparse
import ast
import dataclasses
import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from splits import make_problem


def run(options: argparse.Namespace, seed: int, labels_only: bool) -> float:
    """Train once, print the run's figures and return its error."""
    import keras_dgdn as dgdn
    from keras_dgdn.judging.scores import calibration_error

    x, y, x_scored, y_scored, truth = make_problem(
        options.data, options.labels, seed, options.imbalance, options.validation
    )
    held_out = None
    if options.calibrate:
        rows = np.random.default_rng(seed).choice(np.flatnonzero(y < 0), options.calibrate, False)
        held_out, x, y = (x[rows], truth[rows]), np.delete(x, rows, 0), np.delete(y, rows)
    if labels_only:
        x, y = x[y >= 0], y[y >= 0]
    changes = {name: ast.literal_eval(value) for name, value in (c.split("=") for c in options.set)}
    recipe = dataclasses.replace(dgdn.Recipe.paper() if options.paper else dgdn.Recipe(), **changes)
    started = time.perf_counter()
    model = dgdn.LabeledVAE(
        x.shape[1:], int(y.max()) + 1, recipe=recipe, head=options.head, seed=seed
    )
    model.compile()
    model.fit(x, y, validation_data=held_out, verbose=0)
    seconds = time.perf_counter() - started

    def error(scored: dgdn.LabeledVAE) -> float:
        return float(
            (scored.predict(x_scored, batch_size=250, verbose=0).argmax(axis=1) != y_scored).mean()
        )

    found = error(model)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    kind = "labels alone" if labels_only else f"{(y < 0).sum()} unlabeled"
    print(
        f"seed {seed}, {kind}: error {found:.2%}, {seconds:.0f} s, {peak / 1e9:.2f} GB", flush=True
    )
    if options.calibrate:
        for name in ("calibrated", "without calibration"):
            rows = model.predict(x_scored, batch_size=250, verbose=0)
            gap = calibration_error(rows.max(axis=1), rows.argmax(axis=1) == y_scored)
            print(f"  expected calibration error, {name}: {gap:.3f}", flush=True)
            model.head.temperature.assign(1)
    if options.inference:
        for change in ({"inference": "mean"}, {"draws": 50}):
            config = model.get_config()
            other = dgdn.LabeledVAE.from_config(config | {"recipe": config["recipe"] | change})
            other.set_weights(model.get_weights())
            print(f"  the same weights with {change}: error {error(other):.2%}", flush=True)
    if options.keep and not labels_only:
        model.save(options.keep / f"seed-{seed}.keras")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an .npz file with the keys of mnist.npz")
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="a split for each")
    parser.add_argument(
        "--imbalance", type=float, default=1.0, help="largest to least unlabeled class"
    )
    parser.add_argument("--compare", action="store_true", help="also train on the labels alone")
    parser.add_argument(
        "--validation", action="store_true", help="score on held-out training images"
    )
    parser.add_argument(
        "--calibrate", type=int, help="hold out this many more labels to calibrate on"
    )
    parser.add_argument("--paper", action="store_true", help="the paper's recipe")
    parser.add_argument("--head", default="svm")
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="FIELD=VALUE", help="change the recipe"
    )
    parser.add_argument("--inference", action="store_true", help="also score other ways to predict")
    parser.add_argument("--keep", type=Path, help="a folder to save the models in")
    options = parser.parse_args()

    means = []
    for labels_only in [False, True] if options.compare else [False]:
        errors = []
        for seed in options.seeds:
            # A process for each run, so that its peak memory is its own.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                errors.append(pool.submit(run, options, seed, labels_only).result())
        means.append(statistics.mean(errors))
        print(
            f"mean error {means[-1]:.2%}, from {min(errors):.2%} to {max(errors):.2%}", flush=True
        )
    if options.compare:
        print(f"the unlabeled images cut the error by {1 - means[0] / means[1]:.1%}")


if __name__ == "__main__":
    main()
