"""A linear transductive SVM, for section 5.2's route without labels in the bound.

It is the smooth form of Chapelle and Zien (2005): unlabeled codes pay for lying near the boundary,
and that cost is raised in stages.
"""

import numpy as np
from scipy import optimize

from keras_dgdn.data.images import UNLABELED

_DECAY = 0.01
_STAGES = (0.0, 0.03, 0.1, 0.3, 1.0)


def fit_transductive(
    codes: np.ndarray, y: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias of one-against-all decision values. `y` is -1 where it is unknown.

    Each class's mean decision value over the unlabeled codes is tied to its share of the labels.
    Otherwise it would be cheapest to put them all on one side.
    """
    known = y != UNLABELED
    centre, scale = codes[~known].mean(axis=0), codes.std(axis=0).mean() + 1e-12
    labeled, rest = ((codes[rows] - centre) / scale for rows in (known, ~known))
    signs = np.where(y[known, None] == np.arange(classes), 1.0, -1.0)
    bias = signs.mean(axis=0)

    def cost(flat: np.ndarray, weight: float) -> tuple[float, np.ndarray]:
        kernel = flat.reshape(-1, classes)
        short = np.maximum(0, 1 - signs * (labeled @ kernel + bias))
        decisions = rest @ kernel.astype(rest.dtype) + bias.astype(rest.dtype)
        near = np.exp(-3 * np.minimum(decisions**2, 20)) * (weight / len(rest))
        total = _DECAY * flat @ flat / 2 + np.sum(short**2) / len(short) + near.sum(dtype="float64")
        slope = -2 * labeled.T @ (signs * short) / len(short) - 6 * rest.T @ (decisions * near)
        return total, _DECAY * flat + slope.ravel()

    flat = np.zeros(codes.shape[1] * classes)
    for weight in _STAGES:
        flat = optimize.minimize(cost, flat, weight, "L-BFGS-B", True, options={"maxiter": 100}).x
    kernel = flat.reshape(-1, classes) / scale
    return kernel, bias - centre @ kernel
