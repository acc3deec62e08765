"""Error after doubling the labels as `dgdn suggest` says, beside doubling them at random."""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from splits import make_problem

import keras_dgdn as dgdn


def suggested(model: dgdn.LabeledVAE, x: np.ndarray, y: np.ndarray, count: int) -> list[int]:
    """The rows that the command lists."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(images := Path(folder, "a.npz"), x=x, y=y)
        model.export(exported := Path(folder, "model.onnx"))
        command = [str(Path(sys.executable).with_name("dgdn")), "suggest", str(exported)]
        table = subprocess.run(
            [*command, f"--count={count}", str(images)],
            check=True,
            capture_output=True,
            text=True,
        ).stdout
    rows = csv.DictReader(table.splitlines())
    return [int(row["file"][len("a.npz[") : -1]) for row in rows if not row["label"]]


def one_seed(options: argparse.Namespace, seed: int) -> list[float]:
    """The error at the start, with the suggested labels, and with random ones."""
    problem = make_problem(options.data, options.labels, seed, validation=options.validation)
    x, y, errors = problem.x, problem.y, []

    def train(more: list[int]) -> dgdn.LabeledVAE:
        labels = y.copy()
        labels[more] = problem.truth[more]
        model = dgdn.LabeledVAE(x.shape[1:], int(y.max()) + 1, seed=seed)
        model.fit(x, labels, steps=options.steps, verbose=0)
        guesses = model.predict(problem.x_scored, batch_size=250, verbose=0).argmax(axis=1)
        errors.append(float((guesses != problem.y_scored).mean()))
        return model

    train(suggested(train([]), x, y, options.labels))
    train(list(np.random.default_rng(seed).choice(np.flatnonzero(y < 0), options.labels, False)))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an .npz file with the keys of mnist.npz")
    parser.add_argument("--labels", type=int, default=20, help="how many to start from")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, help="each run's length; by default the recipe's")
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
