"""Temperature scaling (Guo et al., 2017)."""

import math

import numpy as np


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of `logits` under which held-out `labels` are most likely.

    As in Platt scaling, the targets leave a chance of 1 / (n + 2) to the other classes. Otherwise a
    few images that are all classified rightly would make the model certain of everything.
    """
    from scipy import optimize, special

    count, classes = logits.shape
    targets = np.full(logits.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)

    def cost(log_temperature: float) -> float:
        scaled = logits.astype("float64") / math.exp(log_temperature)
        return -float(np.sum(targets * special.log_softmax(scaled, axis=1)))

    return math.exp(optimize.minimize_scalar(cost, bounds=(-3, 5), method="bounded").x)
