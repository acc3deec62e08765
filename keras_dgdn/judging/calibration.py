"""Temperature scaling (Guo et al., 2017)."""

import math

import numpy as np


def _cost(logits: np.ndarray, labels: np.ndarray) -> float:
    """The cross-entropy, with a chance of 1 / (n + 2) left to the other classes.

    That is as in Platt scaling. Otherwise a few images that are all classified rightly would make
    the model certain of everything.
    """
    from scipy import special

    count, classes = logits.shape
    targets = np.full(logits.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    return -float(np.sum(targets * special.log_softmax(logits, axis=1)))


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of `logits` under which held-out `labels` are most likely."""
    from scipy import optimize

    def cost(log_temperature: float) -> float:
        return _cost(logits.astype("float64") / math.exp(log_temperature), labels)

    return math.exp(optimize.minimize_scalar(cost, bounds=(-3, 5), method="bounded").x)


def fit_factor_and_prior(
    scores: np.ndarray, labels: np.ndarray, log_sizes: np.ndarray
) -> tuple[float, np.ndarray]:
    """The likeliest factor for `scores`, and offsets in proportion to the classes' `log_sizes`."""
    from scipy import optimize

    sizes = log_sizes - log_sizes.mean()
    if not len(scores):
        return 1.0, 0 * sizes

    def cost(both: np.ndarray) -> float:
        # A weak prior on each keeps a handful of labels from taking it far.
        return _cost(scores * np.exp(both[0]) + both[1] * sizes, labels) + both @ both / 4

    log_factor, power = optimize.minimize(cost, np.zeros(2), bounds=[(-3, 3), (-3, 3)]).x
    return math.exp(log_factor), power * sizes


def fit_factor_and_offsets(
    scores: np.ndarray, labels: np.ndarray, shares: np.ndarray
) -> tuple[float, np.ndarray]:
    """For rows of 1, 0 and -1: the likeliest factor, and each class's offset near its share's."""
    from scipy import optimize, special

    known, start = labels >= 0, np.append(0.5, special.logit(shares))

    def cost(both: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = scores * np.exp(both[0])
        logits, gap = scaled + both[1:], both - start
        slopes = known * (special.expit(logits) - labels)
        total = np.sum(known * (np.logaddexp(0, logits) - labels * logits)) + gap @ gap / 2
        return total, np.append(np.sum(slopes * scaled), slopes.sum(axis=0)) + gap

    found = optimize.minimize(cost, start, jac=True, method="L-BFGS-B").x
    return math.exp(found[0]), found[1:]
