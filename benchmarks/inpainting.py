"""Squared error in a 10×10 hole, beside the conditional mean of one Gaussian over the pixels.

Usage: python benchmarks/inpainting.py mnist.npz [--picture holes.png]

The Gaussian has a full covariance, and the best of several ridges on the scored images.
"""

import argparse
from pathlib import Path

import numpy as np
import options
from splits import read_all

import keras_dgdn as dgdn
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an .npz file with the keys of mnist.npz")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="a .keras file for the model")
    parser.add_argument("--load", type=Path, help="score such a file instead of training")
    parser.add_argument("--picture", type=Path, help="a PNG of holes, fills and the truth")
    args = options.parse(parser)

    x, _, scored, _ = read_all(args.data, args.validation)
    if args.load:
        model = dgdn.load(args.load)
    else:
        model = dgdn.ImageVAE(x.shape[1:], recipe=dgdn.Recipe(**args.changes), seed=args.seed)
        model.fit(x, verbose=0)
    if args.save:
        model.save(args.save)
    scored, random = scored[:SCORED], np.random.default_rng(0)
    missing = np.zeros(scored.shape, bool)
    for mask in missing:
        top, left = (random.integers(side - HOLE + 1) for side in mask.shape[:2])
        mask[top : top + HOLE, left : left + HOLE] = True
    holed = np.where(missing, 128, scored)
    filled = model.inpaint(holed, missing)
    ours = np.square((filled - scored)[missing] / 255).mean()
    theirs = gaussian_error(x, scored, missing)
    print(f"Error per missing value: {ours:.5f}; Gaussian {theirs:.5f}; {ours / theirs:.3f} times")
    strengths = model.filler.strengths(unit := holed / np.float32(255), missing)
    alone = np.square(model.filler.smooth(unit, missing, strengths).clip(0, 1) - scored / 255)
    print(f"The field alone, without the decoder: {alone[missing].mean():.5f}")
    if args.picture:
        tiles = np.vstack([each[:SHOWN] for each in (holed, filled, scored)]) / 255
        sheet(tiles, SHOWN).save(args.picture, optimize=True)


if __name__ == "__main__":
    main()
