"""Scoring probabilities against labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_Z = 1.96  # Intervals hold 95%.


def interval(wrong: int, count: int) -> list[float]:
    """Wilson's interval for an error rate. It stays honest near zero and on few images."""
    from scipy.stats import binomtest

    return [float(end) for end in binomtest(wrong, count).proportion_ci(method="wilson")]


def calibration_error(sure: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    """The expected gap between the top probability and the accuracy, over bins of equal width."""
    places = np.minimum((sure * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, sure - right)).sum() / len(sure))


def score(sure: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """From each image's top probability, and whether that class was its label."""
    wrong = int((~right).sum())
    return {
        "images": len(right),
        "error": wrong / len(right),
        "interval": interval(wrong, len(right)),
        "calibration_error": round(calibration_error(sure, right), 4),
    }


def describe(scores: dict[str, Any]) -> str:
    """`scores` in a line."""
    low, high = scores["interval"]
    return f"{scores['error']:.2%} on {scores['images']:,} images (95%: {low:.1%} to {high:.1%})"


def by_class(y: np.ndarray, guesses: np.ndarray, names: Sequence[str]) -> list[dict[str, Any]]:
    """Each class's count, precision and recall. A share of nothing is None."""
    from sklearn.metrics import precision_recall_fscore_support

    precision, recall, _, counts = precision_recall_fscore_support(
        y, guesses, labels=range(len(names)), zero_division=np.nan
    )
    return [
        {"name": name, "images": int(count)}
        | {key: None if math.isnan(v) else v for key, v in (("precision", p), ("recall", r))}
        for name, p, r, count in zip(names, precision, recall, counts, strict=True)
    ]


def compare(right: np.ndarray, right_alone: np.ndarray) -> dict[str, Any]:
    """The error that unlabeled images saved on the same images. A loss is negative.

    The interval is Agresti and Min's for paired shares.
    """
    won, lost = int((right & ~right_alone).sum()), int((~right & right_alone).sum())
    count = len(right) + 2
    reach = _Z * math.sqrt(won + lost + 1 - (won - lost) ** 2 / count) / count
    return {
        "labels_only_error": float(1 - right_alone.mean()),
        "gain": (won - lost) / len(right),
        "interval": [(won - lost) / count - reach, (won - lost) / count + reach],
    }


def verdict(comparison: dict[str, Any]) -> str:
    """`compare`'s result in words."""
    gain, (low, high) = comparison["gain"], comparison["interval"]
    change = f"{'lowered' if gain > 0 else 'raised'} the error by {100 * abs(gain):.1f} points"
    return (
        f"On the labels alone the error is {comparison['labels_only_error']:.2%}. The unlabeled "
        f"images {change if gain else 'did not change it'}"
        + (
            ", which may be chance."
            if low <= 0 <= high
            else "."
            if gain > 0
            else ": they did harm."
        )
    )
