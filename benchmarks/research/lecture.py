"""The lecture's models on MNIST: the dense VAE's test likelihood, and their pictures.

Usage: python -m benchmarks.research.lecture mnist.npz {likelihood,plane,styles} [--picture FILE]
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.timing import hardware
from benchmarks.sets.arrays import make_problem, read_all


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help=flags.NPZ)
    parser.add_argument("task", choices=["likelihood", "plane", "styles"])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validation", action="store_true", help="leave the test set unread")
    parser.add_argument("--picture", type=Path)
    args = parser.parse_args()
    print(hardware(), vars(args), flush=True)

    started, (x, _, scored, y_scored) = time.monotonic(), read_all(args.data, args.validation)
    if args.task == "styles":
        x, y = make_problem(args.data, 1000, args.seed, validation=args.validation)[:2]
        model = dgdn.lecture.StyleVAE(x.shape[1:], 10, seed=args.seed)
        model.fit(x, y, steps=args.steps, verbose=0)
        wrong = model.predict(scored, 500, verbose=0).argmax(axis=1) != y_scored
        print(f"Error with 1,000 labels: {wrong.mean():.2%}")
    else:
        size: dict[str, Any] = {"code_size": 2} if args.task == "plane" else {}
        model = dgdn.lecture.DenseVAE(x.shape[1:], seed=args.seed, **size)
        model.fit(x, steps=args.steps, verbose=0)
    print(f"Trained in {time.monotonic() - started:.0f} s", flush=True)
    if args.task == "likelihood":
        binary = 255 * (255 * np.random.default_rng(0).random(scored.shape) < scored)
        costs = -model.log_likelihood(binary, draws=args.draws)
        print(f"{costs.mean():.2f} ± {costs.std() / len(costs) ** 0.5:.2f} nats per image")
    if args.picture:
        name = "samples" if args.task == "likelihood" else args.task
        dgdn.pictures(model, scored)[name].save(args.picture, optimize=True)


if __name__ == "__main__":
    main()
