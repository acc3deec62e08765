"""A student beside its teacher on DINOv2-small, and beside a run from scratch on the same labels.

Usage: python -m benchmarks.results.students DATA [--sets steel tiles] [--seeds 0] [--runs FOLDER]

Steel has five labels a class, and the others have 100 at random. The set `tiles-good` has the good
training tiles alone. Finished runs are kept in `--runs`, so the same command goes on after a stop.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.timing import hardware
from benchmarks.sets import folders

_LABELS = {"steel": "5", "tiles": "100 at random", "solar": "100 at random", "tiles-good": "good"}


def finished(out: Path, make: Callable[..., dgdn.Run]) -> dgdn.Run:
    """The run in `out`, which `make` trains or resumes if need be."""
    return dgdn.Run(out) if (out / "metrics.json").exists() else make(out=out)


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(_LABELS), choices=list(_LABELS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--backbone", default=flags.BACKBONE)
    parser.add_argument("--runs", type=Path, default=Path("runs", "students"))
    args = parser.parse_args()
    print(hardware(), flush=True)
    for name in args.sets:
        for seed in args.seeds:
            folder, own = args.runs / f"{name}-{seed}", name.removesuffix("-good")
            folder.mkdir(parents=True, exist_ok=True)
            table = folders.write_draw(args.data / own, _LABELS[name], seed, folder / "labels.csv")
            given = args.data / own / "images", table
            train = functools.partial(dgdn.train, *given, seed=seed, validation=0)
            teacher = finished(folder / "teacher", functools.partial(train, backbone=args.backbone))
            distill = functools.partial(dgdn.distill, teacher, *given, seed=seed)
            metrics = finished(folder / "student", distill).metrics
            both = metrics["distillation"]
            faster = both["teacher"]["milliseconds"] / both["student"]["milliseconds"]
            print(f"{name}, seed {seed}: {both}; {faster:.0f} times faster; {metrics['seconds']} s")
            print(f"  the student's test scores: {metrics['test']}", flush=True)


if __name__ == "__main__":
    main()
