"""Small marks in large images, at the usual size and at a larger one.

Usage: python -m benchmarks.results.small_marks [--sizes 224 672]

The images are made up: brushed metal, 672 pixels on a side. Half of the 40 scored images have a
faint dark mark of 3 pixels at a random place. The model trains on 24 images without a mark.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import keras_dgdn as dgdn
from benchmarks.common import flags

_SIDE, _MARK, _TRAINING, _SCORED = 672, 3, 24, 40


def surface(random: np.random.Generator) -> Any:
    """Brushed metal under uneven light."""
    layers = [((_SIDE, _SIDE), 5), ((_SIDE // 2, 24), 9), ((40, 40), 5), ((4, 4), 18)]
    planes = (
        Image.fromarray(random.normal(0, far, size).astype("float32")) for size, far in layers
    )
    return 140 + sum(np.asarray(p.resize((_SIDE,) * 2, Image.Resampling.BICUBIC)) for p in planes)


def write(folder: Path, count: int, random: np.random.Generator, marked: bool) -> np.ndarray:
    """Write images, and return where their marks are or would be."""
    folder.mkdir(parents=True)
    places = random.integers(10, _SIDE - 10, (count, 2))
    for number, (top, left) in enumerate(places):
        pixels = surface(random)
        pixels[top : top + _MARK, left : left + _MARK] -= 40 * marked
        Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(folder / f"{number:03}.png")
    return places + _MARK / 2


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[224, _SIDE])
    parser.add_argument("--backbone", default=flags.BACKBONE)
    args, random = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        images = Path(name, "images")
        write(images / "train" / "good", _TRAINING, random, marked=False)
        write(images / "test" / "good", _SCORED // 2, random, marked=False)
        places = write(images / "test" / "marked", _SCORED // 2, random, marked=True)
        for size in args.sizes:
            run = dgdn.train(images, out=Path(name, str(size)), backbone=args.backbone, size=size)
            heats = [np.asarray(each.heat) for each in run.predict(images / "test" / "marked")]
            hottest = [np.unravel_index(np.argmax(heat), np.shape(heat)) for heat in heats]
            found = (np.array(hottest) + 0.5) * _SIDE / np.shape(heats[0])
            near = np.mean(np.abs(found - places).max(axis=1) <= _SIDE / 16)
            auroc = run.metrics["test"]["auroc"]
            print(f"Size {size}: AUROC {auroc:.3f}, hottest on the mark {near:.0%}")


if __name__ == "__main__":
    main()
