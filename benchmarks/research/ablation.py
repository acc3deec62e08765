"""What the bound and consistency each add, with either pooling, with and without augmentation.

Usage: python -m benchmarks.research.ablation mnist.npz RESULTS.jsonl --labels 100

Each run is appended to RESULTS, and a run that is there already is not made again.
"""

import argparse
import itertools
import json
import statistics
from pathlib import Path
from typing import Any

import keras

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets.arrays import make_problem

OBJECTIVES: dict[str, dict[str, Any]] = {
    "labels": {"bound_weight": 0, "consistency_weight": 0},
    "bound": {"consistency_weight": 0},
    "consistency": {"bound_weight": 0},
    "both": {},
}
# The bound's masking and latent label, with next to no weight on the decoder's terms.
CONTROL: dict[str, dict[str, Any]] = {"no-decoder": {"bound_weight": 1e-9, "consistency_weight": 0}}
POOLINGS = {"stochastic": "activation", "max": "max"}


def error(args: argparse.Namespace, objective: str, pooling: str, augment: str, seed: int) -> float:
    x, y, x_scored, y_scored, _ = make_problem(args.data, args.labels, seed, 1, args.validation)
    # It is about the network alone. Without augmentation, the default would have no masking.
    masked = {"mask": dgdn.Recipe().mask, "places": False}
    recipe = dgdn.Recipe(
        **masked | args.changes | (OBJECTIVES | CONTROL)[objective], pooling=POOLINGS[pooling]
    )
    size = recipe.batch_size
    if objective == "labels":  # As many labeled images in a step as the others have.
        x, y, size = x[y >= 0], y[y >= 0], round(size * recipe.labeled_share)
    keras.utils.clear_session()
    model = dgdn.LabeledVAE(x.shape[1:], y.max() + 1, recipe=recipe, augment=augment, seed=seed)
    model.summarizes = False  # Predictions need none.
    model.fit(x, y, size, verbose=0)
    return float((model.predict(x_scored, 250, verbose=0).argmax(axis=1) != y_scored).mean())


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help=flags.NPZ)
    parser.add_argument("results", type=Path)
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="a split for each")
    parser.add_argument(
        "--objectives", nargs="+", choices=OBJECTIVES | CONTROL, default=list(OBJECTIVES)
    )
    parser.add_argument("--poolings", nargs="+", choices=POOLINGS, default=list(POOLINGS))
    parser.add_argument("--augments", nargs="+", default=["none", "upright"])
    args = flags.parse(parser)

    def stored(*cell: Any) -> float:
        key = [args.data.name, args.labels, args.validation, args.changes, *cell]
        with args.results.open("a+") as file:
            file.seek(0)
            if known := [found for own, found in map(json.loads, file) if own == key]:
                return float(known[0])
            print(json.dumps([key, found := error(args, *cell)]), file=file)
        return found

    print("| Augment | Pooling |", " | ".join(args.objectives), "|")
    for augment, pooling in itertools.product(args.augments, args.poolings):
        cells = []
        for objective in args.objectives:
            errors = [100 * stored(objective, pooling, augment, seed) for seed in args.seeds]
            each = ", ".join(f"{found:.2f}" for found in errors)
            cells.append(f"{statistics.mean(errors):.2f} ({each})")
        print(f"| {augment} | {pooling} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
