"""How a model of format version 2 or older guesses at a hole: from its decoder's samples."""

import numpy as np

# How many samples make up a match, and the ridge, beside their mean squared distance from its mean.
_MATCHED, _RIDGE = 200, 0.5


def match(pixels: np.ndarray, missing: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """For each image, the posterior mean under a Gaussian of the samples most like it."""
    flat, known = pixels.reshape(len(pixels), -1), ~missing.reshape(len(pixels), -1)
    samples, known = samples.reshape(len(samples), -1), known.astype("float32")
    distances = known @ np.square(samples).T - 2 * (flat * known) @ samples.T
    found = []
    for own, seen, near in zip(flat, known, distances.argsort(kind="stable"), strict=True):
        centre = (spread := samples[near[:_MATCHED]]).mean(axis=0)
        spread -= centre
        products = (shown := spread * seen) @ shown.T
        products[np.diag_indices(len(spread))] += _RIDGE * products.diagonal().mean() + 1e-6
        found.append(centre + np.linalg.solve(products, shown @ (own - centre)) @ spread)
    return np.clip(found, 0, 1).reshape(pixels.shape)
