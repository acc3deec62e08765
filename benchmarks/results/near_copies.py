"""How many planted copies are found, how many other pairs are joined, and how long it takes.

Usage: python -m benchmarks.results.near_copies DATA [--sets tiles mnist] [--size 64]

Of each set, 100 images get one copy of each kind. A wrong pair is two different images of the set.
Those whose table gives them one group, such as two photos of a tile, are counted apart.
"""

import io
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.common import flags
from benchmarks.sets import arrays, folders
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data import near_copies
from keras_dgdn.data.images import Images

_PLANTED = 100


def compressed(image: Image.Image, quality: int) -> Image.Image:
    """The image after it was saved as a JPEG."""
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def scaled(image: Image.Image, factor: float) -> Image.Image:
    """The image at another size."""
    return image.resize((round(image.width * factor), round(image.height * factor)))


KINDS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG 75": lambda image: compressed(image, 75),
    "JPEG 40": lambda image: compressed(image, 40),
    "half size": lambda image: scaled(image, 0.5),
    "1.5 times": lambda image: scaled(image, 1.5),
    "mirrored": ImageOps.mirror,
}


def originals(folder: Path) -> tuple[list[Image.Image], list[str]]:
    """A set's images, and the group of each."""
    if folder.name == "mnist":
        x = arrays.read_all(arrays.mnist_in(folder.parent))[0][..., 0]
        return list(map(Image.fromarray, x)), [""] * len(x)
    rows = folders.table(folder)
    opened = (Image.open(folders.image_path(folder, row)) for row in rows)
    return [image.convert("L") for image in opened], [row.get("group", "") for row in rows]


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["tiles", "mnist", "steel", "solar"])
    parser.add_argument("--size", type=int, default=64)
    args = parser.parse_args()
    for name in args.sets:
        images, groups = originals(args.data / name)
        side, count = min(args.size, max(images[0].size)), len(images)
        planted = np.random.default_rng(0).permutation(count)[: _PLANTED * len(KINDS)]
        kinds = np.repeat(list(KINDS), _PLANTED)
        images += [KINDS[kind](images[row]) for kind, row in zip(kinds, planted, strict=True)]
        scale = Preprocessing((side, side, 1))
        x, seconds = np.stack(list(map(scale.read, images))), []
        for some in (len(x) // 4, len(x)):
            started = time.perf_counter()
            found = set(near_copies.pairs(Images(x, np.arange(some), x.shape[1:]), scale))
            seconds.append(time.perf_counter() - started)
        hit = np.array([(row, count + i) in found for i, row in enumerate(planted)])
        others = [bool(groups[a]) and groups[a] == groups[b] for a, b in found if b < count]
        shares = ", ".join(f"{kind} {hit[kinds == kind].mean():.0%}" for kind in KINDS)
        print(
            f"{name}, {count:,} images: {others.count(False)} wrong pairs, and {sum(others)} in "
            f"one group. Found: {shares}. {seconds[1]:.2f} s, and {seconds[0]:.2f} s for a quarter."
        )


if __name__ == "__main__":
    main()
