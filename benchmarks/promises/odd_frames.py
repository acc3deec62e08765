"""How often the limits on the pixels doubt a usual image, and how often they pass an odd one.

Usage: python -m benchmarks.promises.odd_frames data/steel/images data/mnist/mnist.npz ...
"""

from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import flags
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data import npz
from keras_dgdn.judging import usual_pixels
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.using.streaming import sample_images

_COUNTS, _DRAWS, _IMAGES, _SIDE = (4, 30, 400), 20, 800, 64


def _odd(scale: Preprocessing) -> dict[str, np.ndarray]:
    (side, _, channels), random = scale.image_shape, np.random.default_rng(0)
    large = Image.fromarray(random.integers(0, 256, (8 * side, 8 * side, 3), "uint8"))
    shrunk = np.asarray(large.resize((side, side), Image.Resampling.BILINEAR))[..., :channels]
    blank = [np.full(scale.image_shape, tone) for tone in (0, 128, 255)]
    noise = [random.integers(0, top, scale.image_shape) for top in (12, 256)]
    return {"Blank": np.array(blank), "Noise": np.array(noise), "Shrunk noise": shrunk[None]}


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("sources", type=Path, nargs="+")
    for source in parser.parse_args().sources:
        shape = (_SIDE, _SIDE, 3)
        if npz.is_npz(source):
            shape = np.atleast_3d(npz.Archive(source).images("_train")[0]).shape
        scale, random = Preprocessing(shape), np.random.default_rng(0)
        x = sample_images(source, scale, _IMAGES, Reporter())
        for count in _COUNTS:
            found: dict[str, list[float]] = {}
            for rows in (random.permutation(len(x)) for _ in range(_DRAWS)):
                limits = usual_pixels.fit(x[rows[:count]], scale)
                for name, images in ({"Usual": x[rows[-200:]]} | _odd(scale)).items():
                    found.setdefault(name, []).append(limits.outside(images, scale).mean())
            doubted = ", ".join(f"{name} {np.mean(each):.1%}" for name, each in found.items())
            print(f"{source}, from {count} images, doubted: {doubted}", flush=True)


if __name__ == "__main__":
    main()
