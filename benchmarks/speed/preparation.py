"""Time and memory to prepare a folder with a label table, at 10,000 images and at 100,000."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import flags
from benchmarks.common.timing import hardware, show

# `dgdn check` prepares a folder as training does. VmHWM is Linux's count of the peak memory.
CHECK = """
import atexit, sys, time, tracemalloc, _dgdn_command, keras_dgdn.cli.app
if sys.argv.pop() == "traced":
    tracemalloc.start()
started = time.perf_counter()
atexit.register(lambda: print(
    time.perf_counter() - started,
    tracemalloc.get_traced_memory()[1] / 2**20,
    int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 2**10,
))
_dgdn_command.main()
"""


def write_folder(folder: Path, count: int) -> None:
    """Distinct 32×32 colour PNGs, and a table that has a row for each and labels a tenth."""
    folder.mkdir()
    random = np.random.default_rng(0)
    for i in range(count):
        Image.fromarray(random.integers(0, 256, (32, 32, 3), "uint8")).save(
            folder / f"{i}.png", compress_level=0
        )
    rows = (f"{i}.png,{i % 7 if i % 10 == 0 else ''}\n" for i in range(count))
    folder.with_suffix(".csv").write_text("file,label\n" + "".join(rows))


def check(folder: Path, cache: Path, mode: str = "plain") -> list[float]:
    """Seconds, the heap's peak and the process's peak in MiB."""
    result = subprocess.run(
        [
            sys.executable,
            "-c",
            CHECK,
            "check",
            folder,
            "--labels",
            folder.with_suffix(".csv"),
            mode,
        ],
        env=os.environ | {"DGDN_CACHE": str(cache)},
        check=True,
        capture_output=True,
        text=True,
    )
    return [float(word) for word in result.stdout.splitlines()[-1].split()]


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("--images", type=int, default=10_000, help="the smaller folder's size")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        folders = root / "large", root / "small"
        for folder, count in zip(folders, (10 * options.images, options.images), strict=True):
            write_folder(folder, count)
        # Each round has a cache of its own. Tracing slows Python, so the heap has its own run.
        cold = np.array([[check(f, root / str(i)) for f in folders] for i in range(options.rounds)])
        warm = np.array([[check(f, root / "0") for f in folders]])
        traced = np.array([[check(f, root / "traced", "traced") for f in folders]])
    for title, (large, small), unit in (
        ("First preparation, large / small", cold[..., 0].T, "s"),
        ("From the cache", warm[..., 0].T, "s"),
        ("Python's and NumPy's heap", traced[..., 1].T, "MiB"),
        ("The whole process", cold[..., 2].T, "MiB"),
    ):
        show(title, large, small, unit)


if __name__ == "__main__":
    main()
