"""Whether each promise holds, and what it costs.

    python -m benchmarks.promises.run simulated
    python -m benchmarks.promises.run real data/steel data/tiles --rare tiles
    python -m benchmarks.promises.run served

Each draw's figures are added to any file `--keep`, so that a stopped run goes on where it was.
"""

import argparse
import functools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.common import flags
from benchmarks.promises import measures, real, simulated, worlds

# A problem has a name, and a function that gives the figures of some models for a seed.
Problems = Iterator[tuple[str, Callable[[int], dict[str, measures.Figures]]]]


def _simulated(args: argparse.Namespace) -> Problems:
    for name in worlds.WORLDS:
        yield name, functools.partial(simulated.draw, name)


def _real(args: argparse.Namespace) -> Problems:
    for folder in args.folders:
        yield folder.name, real.RealSet(folder, flags.BACKBONE, folder.name in args.rare).draw


def _served(args: argparse.Namespace) -> Problems:
    from benchmarks.promises import served

    for name in served.PROBLEMS:
        yield name, functools.partial(served.draw, name)


_PARTS = {"simulated": (_simulated, 200), "real": (_real, 10), "served": (_served, 10)}


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("part", choices=_PARTS)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--rare", nargs="+", default=[])
    parser.add_argument("--draws", type=int)
    parser.add_argument("--keep", type=Path, default=Path(os.devnull))
    args = parser.parse_args()
    problems, usual = _PARTS[args.part]
    lines = args.keep.read_text("utf-8").splitlines() if args.keep.exists() else []
    kept = {(name, seed): figures for name, seed, figures in map(json.loads, lines)}
    results: dict[str, list[measures.Figures]] = {}
    for name, draw in problems(args):
        for seed in range(args.draws or usual):
            if (name, seed) not in kept:
                kept[name, seed] = draw(seed)
                with args.keep.open("a", encoding="utf-8") as file:
                    print(json.dumps([name, seed, kept[name, seed]], default=float), file=file)
            for model, figures in kept[name, seed].items():
                results.setdefault(model, []).append(figures)
    measures.show(results)


if __name__ == "__main__":
    main()
