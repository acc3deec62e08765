"""Outlines by the paper's unpooling, which follows an encoder's switches, beside the default.

Usage: python -m benchmarks.research.unpooling DATA --validation [--sets cells] [--seeds 0 1]

A small encoder pools the pixels down to the backbone's patches. A decoder reads both, and goes back
up through the encoder's switches. Both learn from random crops of the masked images.
"""

import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.results import heads
from benchmarks.sets import folders
from dgdn_runtime import decoding, masks
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.outlines import resized
from keras_dgdn.features.cache import open_cache
from keras_dgdn.judging import outlines
from keras_dgdn.tracing import numpy_ops

_FILTERS, _CROP, _BATCH, _SCORED = (16, 24, 32), 8, 8, 24
_POOLED = 2 ** len(_FILTERS)


def network(depth: int, classes: int) -> keras.Model:
    """Build the model from pixels and patches to each pixel's logits."""
    layers, switches = keras.layers, list[Any]()
    x, patches = inputs = [keras.Input((None, None, 3)), keras.Input((None, None, depth))]
    for filters in _FILTERS:
        maps = layers.Conv2D(filters, 3, padding="same", activation="relu")(x)
        x, own = dgdn.layers.StochasticPooling2D(return_switches=True)(maps)
        switches.append(own)
    x = layers.Concatenate()([x, layers.Dense(32)(layers.Dropout(0.3)(patches))])
    for filters, own in reversed(list(zip(_FILTERS, switches, strict=True))):
        x = layers.Conv2D(filters, 3, padding="same", activation="relu")(x)
        x = dgdn.layers.StochasticUnpooling2D()(x, own)
    return keras.Model(inputs, layers.Conv2D(classes, 5, padding="same")(x))


def by_unpooling(
    model: Any, files: list[Path], truths: list[np.ndarray], known: int, steps: int
) -> list[Any]:
    """Train on the first `known` files, and give the outlines of the others."""
    backbone, scale, random = model.backbone, model.solved.scale, np.random.default_rng(0)
    rows, columns, depth = backbone.patch_shape
    features = open_cache(backbone, scale).keep(np.array(list(map(scale.read, files))))[:]
    patches = backbone.split(numpy_ops, features)[0].reshape(-1, rows, columns, depth)
    patches = patches - patches.mean(axis=(1, 2), keepdims=True)
    shape = (_POOLED * rows, _POOLED * columns, 3)
    pixels = np.array(list(map(Preprocessing(shape).read, files)), "float32") / 64
    pixels, y = (
        pixels - pixels.mean(axis=(1, 2), keepdims=True),
        [resized(each, shape) for each in truths],
    )
    net, weights = network(depth, len(model.solved.names)), np.bincount(np.ravel(y[:known])) ** -0.3
    net.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(3e-3, steps)),
        keras.losses.SparseCategoricalCrossentropy(True),
    )
    for _ in range(steps):
        places = random.integers((known, rows - _CROP + 1, columns - _CROP + 1), size=(_BATCH, 3))
        fine, coarse, wanted = (
            np.array(
                [each[n][f * r : f * (r + _CROP), f * c : f * (c + _CROP)] for n, r, c in places]
            )
            for each, f in ((pixels, _POOLED), (patches, 1), (y, _POOLED))
        )
        net.train_on_batch([fine, coarse], np.int32(wanted), (weights / weights[0])[wanted])
    logits = net.predict([pixels[known:], patches[known:]], 4, verbose=0).transpose(0, 3, 1, 2)
    return [
        masks.at_size(own, truth.shape[::-1])
        for own, truth in zip(logits, truths[known:], strict=True)
    ]


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["cells", "cracks"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--steps", type=int, default=600)
    args = flags.parse(parser)
    for name, seed in ((name, seed) for name in args.sets for seed in args.seeds):
        (known, scored), folder = heads.draw(args, name, seed), args.data / name
        files = [folders.image_path(folder, row) for row in known + scored[:_SCORED]]
        truths, count = [heads.mask_of(folder, row) for row in known + scored[:_SCORED]], len(known)
        shape = (*map(int, np.median([decoding.inspect(file)[:2] for file in files], axis=0)), 3)
        model = dgdn.OutlineModel(shape)
        x = np.array(list(map(model.solved.scale.read, files)))
        model.fit(x[:count], np.array([resized(each, shape) for each in truths[:count]]), verbose=0)
        started, unpooled = (
            time.perf_counter(),
            by_unpooling(model, files, truths, count, args.steps),
        )
        print(f"{name}, draw {seed}: unpooling took {time.perf_counter() - started:.0f} s")
        default = [
            resized(own, t.shape)
            for own, t in zip(model.predict(x[count:]), truths[count:], strict=True)
        ]
        for way, given in (("default", default), ("unpooling", unpooled)):
            found = outlines.score(
                zip(given, truths[count:], strict=True), np.arange(len(given)), model.solved.names
            )
            print(
                f"{name}, draw {seed}, {way}:",
                {k: round(v, 3) for k, v in heads.in_short(found).items()},
                flush=True,
            )


if __name__ == "__main__":
    main()
