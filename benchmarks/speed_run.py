"""A whole `dgdn train` on a backbone, beside PyTorch computing only the features; and its int8.

Usage: python benchmarks/speed_run.py DATA [--set steel]

It needs `pip install torch timm`. The times are CPU time. Ours are those of whole processes, from
an empty cache. PyTorch's is that of decoding and of the forward passes, without imports or loading.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import real_sets
from PIL import Image
from ratios import hardware

_BACKBONE, _SIDE, _BATCH = "hf://facebook/dinov2-small", 224, 8


def pytorch_seconds(files: list[Path]) -> float:
    """The same network has the same cost with any weights, so none are fetched."""
    import timm
    import torch

    torch.set_num_threads(1)  # More threads would only add to its CPU time.
    network = timm.create_model("vit_small_patch14_dinov2", img_size=_SIDE).eval()
    started = time.process_time()
    with torch.inference_mode():
        for start in range(0, len(files), _BATCH):
            pictures = (Image.open(file).convert("RGB") for file in files[start : start + _BATCH])
            x = np.array(
                [each.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for each in pictures]
            )
            network.forward_features(torch.from_numpy(x).permute(0, 3, 1, 2) / 255)
    return time.process_time() - started


def command(cache: Path, *words: object) -> tuple[float, float]:
    """The CPU seconds and the peak gigabytes of one `dgdn` command."""
    start = [sys.executable, "-c", "import _dgdn_command as c; c.main()", *map(str, words)]
    child = subprocess.Popen(
        start, env=os.environ | {"DGDN_CACHE": str(cache)}, stderr=subprocess.DEVNULL
    )
    _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"This failed: dgdn {' '.join(start[3:])}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", default="steel", choices=real_sets.FOLDERS)
    parser.add_argument("--labels", default="5", help="a number a class, or '100 at random'")
    parser.add_argument("--int8", action="store_true", help="also export the model in 8 bits")
    args = parser.parse_args()
    print(hardware(), flush=True)
    images, found = args.data / args.set / "images", {}
    with tempfile.TemporaryDirectory() as name:
        cache = Path(name, "cache")
        for seed, turn in enumerate(("first", "second")):
            table = real_sets.write_draw(
                args.data, args.set, args.labels, seed, Path(name, "t.csv")
            )
            flags = "--labels", table, "--backbone", _BACKBONE, "--out", Path(name, turn)
            found[turn] = command(cache, "train", images, *flags)
        if args.int8:
            files = Path(name, "first", "model.keras"), Path(name, "int8.onnx")
            command(cache, "export", *files, "--int8", "--max-changed", 1)
    floor = pytorch_seconds(sorted(images.iterdir()))
    for turn, (seconds, peak) in found.items():
        times = f"{seconds / floor:.2f}; {seconds:.0f} / {floor:.0f} s"
        print(f"The {turn} run / PyTorch: {times}; {peak:.2f} GB")


if __name__ == "__main__":
    main()
