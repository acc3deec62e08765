"""Calibration: scaling a model's scores until its probabilities are as sure as they are right."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.tracing import numpy_ops


class Expectation(NamedTuple):
    """What is expected of a calibration before any label is seen.

    A calibration has the logarithm of a factor for the scores, and then an amount of each of some
    offsets for the classes.

    Attributes:
        offsets: A row for each kind of offset that may be added, with a value for each class.
        start: The expected logarithm and amounts.
        firmness: How strongly they are held there, so that a few labels cannot take them far.
        bounds: The least and the largest value of each.
    """

    offsets: np.ndarray
    start: np.ndarray
    firmness: float
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of_classes(cls, counts: np.ndarray) -> "Expectation":
        """Allow offsets in proportion to the logarithms of the classes' sizes."""
        return cls((np.log(counts) - np.log(counts).mean())[None], np.zeros(2), 0.5, (-3, 3))

    @classmethod
    def of_tags(cls, shares: np.ndarray) -> "Expectation":
        """Allow each class an offset of its own, near the logit of its share of the images."""
        return cls(np.eye(len(shares)), np.append(0.5, np.log(shares / (1 - shares))), 1.0)


def probabilities(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Turn logits into probabilities, for labels like these: class numbers, or rows of tags."""
    return (numpy_ops.sigmoid if labels.ndim == 2 else numpy_ops.softmax)(logits)


def cost(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Give the labels' cross-entropy, and its slope in each logit.

    With one class an image, a chance of 1 / (n + 2) is left to the others, as in Platt scaling.
    Otherwise a few images that are all classified rightly would make the model certain.
    """
    found, (count, classes) = probabilities(logits, labels), logits.shape
    if labels.ndim == 2:
        known = labels >= 0
        return np.sum(known * (np.logaddexp(0, logits) - labels * logits)), known * (found - labels)
    targets = np.full(logits.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    return np.logaddexp.reduce(logits, axis=1).sum() - np.sum(targets * logits), found - targets


def fit(scores: np.ndarray, labels: np.ndarray, expected: Expectation) -> tuple[float, np.ndarray]:
    """Find the factor and the offsets under which held-out labels are most likely."""
    from scipy import optimize

    def penalized(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, gap = scores * np.exp(values[0]), values - expected.start
        total, slopes = cost(scaled + values[1:] @ expected.offsets, labels)
        slope = np.append(np.sum(slopes * scaled), expected.offsets @ slopes.sum(axis=0))
        return total + expected.firmness * gap @ gap / 2, slope + expected.firmness * gap

    bounds = [expected.bounds] * len(expected.start)
    found = optimize.minimize(
        penalized, expected.start, jac=True, method="L-BFGS-B", bounds=bounds
    ).x
    return math.exp(found[0]), found[1:] @ expected.offsets


def fit_temperature(held: HeldOut) -> float:
    """Find the one divisor (Guo et al., 2017) for answers whose `probabilities` are logits."""
    logits, y = held.probabilities, held.y
    if y.ndim == 2:
        logits, y = np.column_stack([0 * logits[y >= 0], logits[y >= 0]]), y[y >= 0]
    expected = Expectation(np.zeros((0, logits.shape[1])), np.zeros(1), 0.0, (-5, 3))
    return 1 / fit(logits.astype("float64"), y, expected)[0]


def fit_shift(held: HeldOut, weights: tuple[float, ...]) -> np.ndarray:
    """Find what to add to such logits, to undo training in which the classes had these weights."""
    expected = Expectation(np.log(weights)[None], np.zeros(2), 0.5, (-5, 3))
    factor, offsets = fit(held.probabilities.astype("float64"), held.y, expected)
    return offsets / factor


def tempered(held: HeldOut, temperature: float) -> HeldOut:
    """Give such answers their probabilities at this temperature."""
    found = probabilities(held.probabilities / temperature, held.y)
    return dataclasses.replace(held, probabilities=found)
