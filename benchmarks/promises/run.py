"""Whether each promise holds, and what it costs.

Usage:
    python benchmarks/promises/run.py simulated
    python benchmarks/promises/run.py real data/steel data/tiles --rare tiles

Each draw's figures are added to the file `--keep`, so a stopped run goes on where it was.
"""

import argparse
import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import measures
import real
import simulated
import worlds

Problems = Iterator[tuple[str, Callable[[int], measures.Figures]]]


def _simulated(args: argparse.Namespace) -> Problems:
    for name, world in worlds.WORLDS.items():
        yield name, functools.partial(simulated.draw, world)


def _real(args: argparse.Namespace) -> Problems:
    for folder in args.folders:
        found = real.RealSet(folder, args.backbone)
        yield folder.name.capitalize(), found.draw
        if folder.name in args.rare:
            yield f"{folder.name.capitalize()}, rare defects", found.draw_rare


_PARTS = {"simulated": (_simulated, 200), "real": (_real, 10)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=_PARTS)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--rare", nargs="+", default=[])
    parser.add_argument("--draws", type=int)
    parser.add_argument("--backbone", default="hf://facebook/dinov2-small")
    parser.add_argument("--keep", type=Path, default=Path("promises.jsonl"))
    args = parser.parse_args()
    problems, usual = _PARTS[args.part]
    lines = args.keep.read_text("utf-8").splitlines() if args.keep.exists() else []
    kept = {(name, seed): figures for name, seed, figures in map(json.loads, lines)}
    results: dict[str, list[measures.Figures]] = {}
    for name, draw in problems(args):
        for seed in range(args.draws or usual):
            if (name, seed) not in kept:
                kept[name, seed] = {key: float(value) for key, value in draw(seed).items()}
                with args.keep.open("a", encoding="utf-8") as file:
                    print(json.dumps([name, seed, kept[name, seed]]), file=file)
            results.setdefault(name, []).append(kept[name, seed])
    measures.show(results)


if __name__ == "__main__":
    main()
