"""Squared error in a 10×10 hole, beside the conditional mean of one Gaussian over the pixels.

Usage: python -m benchmarks.research.inpainting DATA cifar.npz [--sets mnist] [--picture holes.png]

The Gaussian has a full covariance, so its mean is a linear regression on the known pixels. It has
the best of several ridges on the scored images. The folders' images are shrunk to 28 pixels.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets import arrays, folders, real
from keras_dgdn.report.pictures import sheet

HOLE, SCORED, SHOWN = 10, 1000, 12


def gaussian_error(x: np.ndarray, scored: np.ndarray, missing: np.ndarray) -> float:
    flat = x.reshape(len(x), -1) / np.float32(255)
    flat -= (mean := flat.mean(axis=0))
    variances, axes = np.linalg.eigh((flat.T @ flat / len(flat)).astype("float64"))
    gaps, holes = scored.reshape(len(scored), -1) / 255 - mean, missing.reshape(len(scored), -1)
    errors = []
    for ridge in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2):
        precision = axes / (variances + ridge) @ axes.T
        # The truth less the conditional mean, in terms of the precision.
        pairs = zip(gaps @ precision, holes, strict=True)
        misses = [np.linalg.solve(precision[np.ix_(h, h)], pull[h]) for pull, h in pairs]
        errors.append(np.square(misses).mean())
    return float(min(errors))


def images(args: argparse.Namespace, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The training images, and those to score."""
    if name in folders.NAMES:
        data = real.load(args.data, args.cifar10, name, None, args.validation, 28)
        return data.x, data.x_scored[:SCORED]
    path = args.cifar10 if name == "cifar10" else arrays.mnist_in(args.data)
    x, _, scored, _ = arrays.read_all(path, args.validation)
    return x, scored[:SCORED]


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("--sets", nargs="+", default=real.NAMES)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--picture", type=Path, help="a PNG of holes, fills and the truth")
    args = flags.parse(parser)

    for name in args.sets:
        (x, scored), random = images(args, name), np.random.default_rng(0)
        model = dgdn.ImageVAE(x.shape[1:], recipe=dgdn.Recipe(**args.changes), seed=0)
        model.fit(x, steps=args.steps, verbose=0)
        missing = np.zeros(scored.shape, bool)
        for mask in missing:
            top, left = (random.integers(side - HOLE + 1) for side in mask.shape[:2])
            mask[top : top + HOLE, left : left + HOLE] = True
        holed, started = np.where(missing, 128, scored), time.process_time()
        filled = model.inpaint(holed, missing)
        each = 1000 * (time.process_time() - started) / len(scored)
        ours = np.square((filled - scored)[missing] / 255).mean()
        theirs = gaussian_error(x, scored, missing)
        print(
            f"{name} {x.shape[1:]}: {ours:.5f}; Gaussian {theirs:.5f}; {ours / theirs:.3f} times; "
            f"{each:.1f} ms an image",
            flush=True,
        )
        if args.picture:
            tiles = np.vstack([some[:SHOWN] for some in (holed, filled, scored)]) / 255
            sheet(tiles, SHOWN).save(args.picture, optimize=True)


if __name__ == "__main__":
    main()
