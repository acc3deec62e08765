"""What several test files share."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import keras_dgdn as dgdn

ROOT = Path(__file__).parent.parent
TINY = "8@3/2, 16@3, 16@3"
TWO_POOLS = "8@3/2, 16@3/2, 16@2"  # The second has partial blocks.
array = keras.ops.convert_to_numpy


def shapes(count, seed=0):
    """Noisy 12×12 images of a bar, a pole or a box, in turn, and their class numbers."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 40, (count, 12, 12, 1), "uint8"), np.arange(count) % 3
    for image, label in zip(x, y, strict=True):
        height, width = [(2, 8), (8, 2), (6, 6)][label]
        top, left = rng.integers(1, 12 - height), rng.integers(1, 12 - width)
        image[top : top + height, left : left + width] = rng.integers(180, 256)
    return x, y


SENTENCES = ["a flat bar", "ein großer Stab", "квадрат на чёрном фоне"]


def small_captioner(**changes):
    sizes = {"caption_units": 24, "word_size": 12, "code_size": 12, "learning_rate": 1e-2}
    return dgdn.Recipe.default(captions=True, **sizes | changes)


def small_backbone(seed=0):
    """A frozen random network whose map is 5×5×6."""
    start = keras.initializers.GlorotUniform(seed)
    convolve = keras.layers.Conv2D(6, 4, 2, activation="gelu", kernel_initializer=start)
    return keras.Sequential(
        [keras.Input((12, 12, 1)), keras.layers.Rescaling(1 / 255), convolve], name="small"
    )


def write_images(folder, images, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{i:03}{suffix}" for i in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(np.squeeze(image)).save(path)
    return paths


def class_folders(root, count, seed=0, scale=lambda x: x):
    x, y = shapes(count, seed)
    for number, name in enumerate(["bar", "pole", "box"]):
        write_images(root / name, scale(x[y == number]))


def python(*arguments, cwd=None, **environment):
    """The standard output of a fresh Python process, which must succeed."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")} | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout
