"""Error after doubling the labels as `dgdn suggest` says, beside doubling them at random."""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
from splits import make_problem

import keras_dgdn as dgdn


def one_seed(options: argparse.Namespace, seed: int) -> list[float]:
    """The error at the start, with the suggested labels, and with random ones."""
    problem = make_problem(options.data, options.labels, seed, validation=options.validation)
    x, y, errors = problem.x, problem.y, []

    with tempfile.TemporaryDirectory() as folder:
        images, out = Path(folder, "a.npz"), Path(folder, "run")

        def train(more: list[int]) -> dgdn.Run:
            labels = y.copy()
            labels[more] = problem.truth[more]
            np.savez(images, x=x, y=labels, x_test=problem.x_scored, y_test=problem.y_scored)
            run = dgdn.train(
                images, out=out, seed=seed, steps=options.steps, validation=0, overwrite=True
            )
            errors.append(run.metrics["test"]["error"])
            return run

        suggested = train([]).suggest(images, count=options.labels)
        train([int(each["file"][len("a.npz[") : -1]) for each in suggested])
        unlabeled = np.flatnonzero(y < 0)
        train(list(np.random.default_rng(seed).choice(unlabeled, options.labels, False)))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an .npz file with the keys of mnist.npz")
    parser.add_argument("--labels", type=int, default=20, help="how many to start from")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, help="each run's length; by default `train`'s")
    parser.add_argument(
        "--validation", action="store_true", help="score on held-out training images"
    )
    options = parser.parse_args()
    line, rows = "{}: {:.2%} at the start, {:.2%} by suggestion, {:.2%} at random", []
    for seed in options.seeds:
        rows.append(one_seed(options, seed))
        print(line.format(f"seed {seed}", *rows[-1]), flush=True)
    print(line.format("mean", *map(statistics.mean, zip(*rows, strict=True))))


if __name__ == "__main__":
    main()
