"""Gibbs sampling and MCEM beside the encoder, for a `paper` model trained on every label.

Usage: python benchmarks/inference.py mnist.npz MODEL.keras [--images 100]

MODEL is trained if it does not exist.
"""

import argparse
import functools
import time
from pathlib import Path

import options
from splits import read_all

import keras_dgdn as dgdn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an .npz file with the keys of mnist.npz")
    parser.add_argument("model", type=Path)
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--methods", nargs="+", default=["mcem", "gibbs"])
    args = options.parse(parser)

    x, y, x_scored, y_scored = read_all(args.data, args.validation)
    if not args.model.exists():
        recipe = dgdn.Recipe.paper(**args.changes)
        model = dgdn.LabeledVAE(x.shape[1:], y.max() + 1, recipe=recipe, seed=0)
        model.fit(x, y, verbose=0)
        model.save(args.model)
    model, x, y = dgdn.load(args.model), x_scored[: args.images], y_scored[: args.images]
    predict, first = functools.partial(model.predict, x, len(x), verbose=0), None
    predict()  # Traces it.
    for method in ("encoder", *args.methods):
        started = time.perf_counter()
        wrong = predict(method=method).argmax(axis=1) != y
        each = 1000 * (time.perf_counter() - started) / len(x)
        first = first or each
        print(
            f"{method}: {wrong.sum()} of {len(x)} wrong; {each:.4g} ms per image, "
            f"{each / first:.0f} times the encoder's",
            flush=True,
        )


if __name__ == "__main__":
    main()
