"""A network with one hidden layer, small enough to train in NumPy in a fraction of a second."""

from typing import NamedTuple

import numpy as np

from keras_dgdn.tracing import numpy_ops

_UNITS, _BATCH, _RATE, _DECAY = 32, 256, 0.01, 1e-4
# So many standard deviations of noise are added to each input, so that it leans on no single one.
_NOISE = 0.15


class Layers(NamedTuple):
    """The kernel and the bias of each layer. They take the inputs as they were given."""

    hidden: np.ndarray
    hidden_bias: np.ndarray
    last: np.ndarray
    last_bias: np.ndarray


def fit(x: np.ndarray, y: np.ndarray, classes: int, steps: int, seed: int) -> Layers:
    """Learn to give each row's class, by so many steps of Adam at a falling rate."""
    random, centre, spread = np.random.default_rng(seed), x.mean(axis=0), x.std(axis=0)
    factor = (spread > 1e-6) / (spread + np.float32(1e-3))
    x, targets = (x - centre) * factor, np.eye(classes, dtype="float32")
    shapes = (x.shape[1], _UNITS), (_UNITS, classes)
    first, last = (random.standard_normal(s, "float32") * (2 / s[0]) ** 0.5 for s in shapes)
    weights = Layers(first, np.zeros(_UNITS, "float32"), last, np.zeros(classes, "float32"))
    moments = [(0 * each, 0 * each) for each in weights]
    for step in range(1, steps + 1):
        rows = random.integers(len(x), size=_BATCH)
        inputs = x[rows] + _NOISE * random.standard_normal((_BATCH, x.shape[1]), "float32")
        hidden = np.maximum(inputs @ first + weights.hidden_bias, 0)
        above = (numpy_ops.softmax(hidden @ last + weights.last_bias) - targets[y[rows]]) / _BATCH
        below = above @ last.T * (hidden > 0)
        slopes = (
            inputs.T @ below + _DECAY * first,
            below.sum(0),
            hidden.T @ above + _DECAY * last,
            above.sum(0),
        )
        for weight, slope, (mean, square) in zip(weights, slopes, moments, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            weight -= (
                _RATE * (1 - step / steps) * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
            )
    first = first * factor[:, None]
    absent = np.bincount(y, minlength=classes) == 0
    return Layers(
        first,
        weights.hidden_bias - centre @ first,
        last,
        weights.last_bias - np.float32(1e4) * absent,
    )
