"""What several test files share."""

import json
import os
import shutil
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
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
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


def marked(count, shape=(24, 24), seed=0):
    """Grainy images, of which every second one has a small bright mark, and where that mark is."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(90, 110, (count, *shape, 1), "uint8"), np.arange(count) % 2
    places = rng.integers(2, np.subtract(shape, 4), (count, 2))
    for image, (top, left) in zip(x[1::2], places[1::2], strict=True):
        image[top : top + 3, left : left + 3] = 250
    return x, y, places + 1.5


def faint(count, seed):
    """Marks of any strength, so that no model finds them all."""
    x, y, _ = marked(count, seed=seed)
    strength = np.random.default_rng(seed).uniform(100, 170, (count, 1, 1, 1))
    return np.where(x == 250, strength, x).astype("uint8"), y


def blobs(count, seed=0):
    """Grainy images with a light disc and a dark bar, and masks with 1 and 2 for those."""
    rng, (rows, columns) = np.random.default_rng(seed), np.mgrid[:48, :64]
    masks = np.zeros((count, 48, 64), "uint8")
    for mask in masks:
        (row, column), top = rng.integers(14, 34, 2), rng.integers(4, 24)
        mask[np.hypot(rows - row, columns - column) < rng.integers(7, 13)] = 1
        mask[top : top + 18, 48:58] = 2
    return np.uint8(np.array([120, 210, 30])[masks] + rng.integers(0, 20, masks.shape))[
        ..., None
    ], masks


def odd_frames(shape):
    """What a broken camera gives: black, white, grey, a dark sensor's grain, and noise."""
    rng, blank = np.random.default_rng(0), np.zeros(shape)
    grains = [rng.integers(0, top, shape) for top in (12, 256)]
    return np.uint8([blank, blank + 255, blank + 128, *grains])


def hottest(heat, shape):
    """The row and column, in pixels, of the middle of a heat map's hottest cell."""
    return (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) * shape / heat.shape


SENTENCES = ["a flat bar", "ein großer Stab", "квадрат на чёрном фоне"]


def small_captioner(**changes):
    sizes = {"caption_units": 24, "word_size": 12, "code_size": 12, "learning_rate": 1e-2}
    return dgdn.Recipe.default(captions=True, **sizes | changes)


def small_backbone(seed=0, side=12):
    """A frozen random network whose map is 5×5×6 at the usual side."""
    start = keras.initializers.GlorotUniform(seed)
    convolve = keras.layers.Conv2D(6, 4, 2, activation="gelu", kernel_initializer=start)
    return keras.Sequential(
        [keras.Input((side, side, 1)), keras.layers.Rescaling(1 / 255), convolve], name="small"
    )


def tiny_dinov2(folder, width=16):
    """Write a network of DINOv2's layout, with four blocks of random weights."""
    from safetensors.numpy import save_file

    dense = {f"attention.attention.{name}": (width, width) for name in ("query", "key", "value")}
    dense |= {"attention.output.dense": (width, width), "norm1": (width,), "norm2": (width,)}
    dense |= {"mlp.fc1": (2 * width, width), "mlp.fc2": (width, 2 * width)}
    layers = {f"encoder.layer.{n}.{name}": dense[name] for n in range(4) for name in dense}
    layers |= {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    sizes = {f"{name}.weight": shape for name, shape in layers.items()}
    sizes |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    sizes |= {f"encoder.layer.{n // 2}.layer_scale{n % 2 + 1}.lambda1": (width,) for n in range(8)}
    sizes |= {"embeddings.cls_token": (1, 1, width), "embeddings.mask_token": (1, width)}
    sizes["embeddings.position_embeddings"] = (1, 26, width)
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    weights = {name: rng.normal(0, 0.2, shape).astype("float32") for name, shape in sizes.items()}
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": "dinov2", "num_attention_heads": 2, "num_hidden_layers": 4}
    config |= {"layer_norm_eps": 1e-6, "patch_size": 14}
    (folder / "config.json").write_text(json.dumps(config))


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
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join(str(ROOT / each) for each in ("tests", "", "export"))}
        | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout
