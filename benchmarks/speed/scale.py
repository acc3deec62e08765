"""Time, memory and disk of `dgdn train` at 10,000 and at 100,000 images, and of `--sort-into`.

The images are 28×28 PNG files, of which a thousand have a label. The backbone is DINOv2-small.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import flags
from benchmarks.common.timing import hardware

_LABELS, _SORTED = 1000, 3000
# VmHWM is Linux's count of the peak memory.
MEASURED = """
import atexit, time, _dgdn_command
started = time.perf_counter()
atexit.register(lambda: print(
    time.perf_counter() - started,
    int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000,
))
_dgdn_command.main()
"""


def write_images(paths: list[Path]) -> None:
    """Write a distinct picture to each path. Every second one is darker."""
    random = np.random.default_rng(0)
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 128 << number % 2, (28, 28, 3), "uint8")
        Image.fromarray(pixels).save(path, compress_level=0)


def measured(cache: Path, *arguments: object) -> str:
    """Run a command, and give its time and its peak memory."""
    result = subprocess.run(
        [sys.executable, "-c", MEASURED, *map(str, arguments)],
        env=os.environ | {"DGDN_CACHE": str(cache)},
        check=True,
        capture_output=True,
        text=True,
    )
    return "{:.1f} s, {:.0f} MB of memory".format(*map(float, result.stdout.split()[-2:]))


def training(root: Path, count: int) -> None:
    """Train twice on so many images, of which a thousand have a label."""
    write_images([root / "images" / f"{number}.png" for number in range(count)])
    rows = (f"{number}.png,{number % 2}\n" for number in range(_LABELS))
    (table := root / "labels.csv").write_text("file,label\n" + "".join(rows))
    for name in ("first", "second"):
        given = "--labels", table, "--backbone", flags.BACKBONE, "--out", root / name
        print(
            f"{count:,} images, {name} run:",
            measured(root / "cache", "train", root / "images", *given),
        )
    for kind in ("images", "features"):
        size = sum(path.stat().st_size for path in root.glob(f"cache/{kind}-*"))
        print(f"{count:,} images: {size / 1e6:.0f} MB of cached {kind}", flush=True)


def sorting(root: Path) -> None:
    """Sort files whose names are all different, and files whose names are all the same."""
    for kind, name in (("distinct", "{0}/{0}.png"), ("equal", "{0}/a.png")):
        write_images([root / kind / name.format(number) for number in range(_SORTED)])
        found = measured(
            root, "predict", "mnist", root / kind, "--sort-into", root / f"{kind}-sorted"
        )
        print(f"Sorting {_SORTED:,} files with {kind} names: {found}", flush=True)


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000])
    counts = parser.parse_args().images
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        sorting(Path(folder))
        for count in counts:
            training(Path(folder, str(count)), count)


if __name__ == "__main__":
    main()
