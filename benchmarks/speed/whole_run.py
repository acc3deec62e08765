"""A whole `dgdn train` on a backbone and a new export, beside PyTorch computing only the features.

Usage: python -m benchmarks.speed.whole_run DATA [--older CHECKOUT] [--rounds 2] [--int8]

It needs Linux and `pip install torch transformers`. Everything runs on one core, and the times are
CPU time. Ours are those of whole processes, and each round starts from an empty cache. PyTorch's is
that of decoding and of the forward passes, without imports or loading.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.common import flags
from benchmarks.common.timing import alone, hardware, show
from benchmarks.sets import folders

_ROOT, _SIDE, _BATCH = Path(__file__).resolve().parents[2], 224, 8
_THREADS = ("OMP", "OPENBLAS", "MKL")


class Cost(NamedTuple):
    """The CPU time of a process, and its peak memory."""

    seconds: float
    gigabytes: float


def pytorch_seconds(files: list[Path]) -> float:
    """Time DINOv2-small on these files. It costs the same with any weights, so none are fetched."""
    import torch
    import transformers

    torch.set_num_threads(1)
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=_SIDE)
    network, started = transformers.Dinov2Model(config).eval(), time.process_time()
    with torch.inference_mode():
        for start in range(0, len(files), _BATCH):
            pictures = (Image.open(file).convert("RGB") for file in files[start : start + _BATCH])
            x = np.array([each.resize((_SIDE,) * 2, Image.Resampling.BICUBIC) for each in pictures])
            network(torch.from_numpy(x).permute(0, 3, 1, 2) / 255)
    return time.process_time() - started


def command(checkout: Path, cache: Path, *words: object) -> Cost:
    """Run one `dgdn` command with the code of a checkout, and pass on what it prints."""
    start = [sys.executable, "-c", "import _dgdn_command as c; c.main()", *map(str, words)]
    own = {"DGDN_CACHE": str(cache), "PYTHONPATH": f"{checkout}:{checkout / 'export'}"}
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(start, cwd=checkout, env=os.environ | own, stderr=log)
        _, child.returncode, used = os.wait4(child.pid, 0)
        if child.returncode:
            log.seek(0)
            sys.exit(f"{log.read()}This failed in {checkout}: dgdn {' '.join(start[3:])}")
    return Cost(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)


def one_round(checkout: Path, folder: Path, labels: str, int8: bool) -> dict[str, Cost]:
    """Train from an empty cache, train again with other labels, and export the first model."""
    with tempfile.TemporaryDirectory() as name:
        work, found = Path(name), {}
        cache, model = work / "cache", work / "0" / "model.keras"
        for seed, stage in enumerate(("The first run", "The run with new labels")):
            table = folders.write_draw(folder, labels, seed, work / f"{seed}.csv")
            given = "--labels", table, "--backbone", flags.BACKBONE, "--out", work / str(seed)
            found[stage] = command(checkout, cache, "train", folder / "images", *given)
        export = checkout, cache, "export", model, work / "again.onnx"
        found["An export with a new threshold"] = command(*export, "--false-alarms", 0.05)
        if int8:
            found["An export in 8 bits"] = command(*export, "--int8", "--max-changed", 1)
    return found


def measure(args: argparse.Namespace) -> None:
    """Let PyTorch and the checkouts take turns, and print each stage's ratios."""
    folder = args.data.resolve() / args.set
    files = [folders.image_path(folder, row) for row in folders.table(folder)]
    floor, ours, older = [], [], []
    for _ in range(args.rounds):
        # A child's peak memory starts from its parent's, so PyTorch stays out of this process.
        floor.append(alone(pytorch_seconds, files))
        ours.append(one_round(_ROOT, folder, args.labels, args.int8))
        if args.older:
            older.append(one_round(args.older.resolve(), folder, args.labels, args.int8))
    for stage in ours[0]:
        seconds, peaks = zip(*(each[stage] for each in ours), strict=True)
        show(f"{stage} / PyTorch's features", seconds, floor, "s")
        print(f"  Its peak memory: {max(peaks):.2f} GB")
        if older:
            older_seconds, older_peaks = zip(*(each[stage] for each in older), strict=True)
            show("  Its time / the older checkout's", seconds, older_seconds, "s")
            show("  Its peak memory / the older checkout's", peaks, older_peaks, "GB")


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--set", default="steel", help="a folder in DATA")
    parser.add_argument("--labels", default="5", help="a number a class, or '100 at random'")
    parser.add_argument("--older", type=Path, help="another checkout to time beside this one")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--int8", action="store_true", help="also export the model in 8 bits")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in _THREADS})
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
    print(hardware(), flush=True)
    measure(args)


if __name__ == "__main__":
    main()
