"""Scoring probabilities against labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_dgdn.data.images import class_counts

_Z = 1.959964  # Intervals hold 95%.


def interval(hits: float, count: float, worth: float = 1.0) -> list[float]:
    """Wilson's interval for a share, where a trial is `worth` so many independent ones.

    It stays honest near zero and on few images.
    """
    share, pull = float(hits / count), _Z**2 / float(count * worth)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return [min(1.0, max(0.0, (share + pull / 2 + way * reach) / (1 + pull))) for way in (-1, 1)]


def wider_interval(share: float, count: float) -> list[float]:
    """Agresti and Coull's interval, which unlike Wilson's reaches zero after one or two hits."""
    middle = (share * count + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(middle * (1 - middle) / (count + _Z**2))
    return [max(0.0, middle - reach), min(1.0, middle + reach)]


def auroc(wanted: np.ndarray, scores: np.ndarray, worth: float = 1.0) -> tuple[float, list[float]]:
    """The AUROC, and Newcombe's (2006) interval for it, which keeps a width at 1."""
    from sklearn.metrics import roc_auc_score

    found, true = round(float(roc_auc_score(wanted, scores)), 4), np.arange(10_001) / 10_000
    others = (len(wanted) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    variance = true * (1 - true) * (1 + others) / (wanted.sum() * (~wanted).sum() * worth)
    likely = true[np.square(true - found) <= _Z**2 * variance + 1e-12]
    return found, [float(likely.min()), float(likely.max())]


def calibration_error(sure: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    """The expected gap between the top probability and the accuracy, over bins of equal width."""
    places = np.minimum((sure * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, sure - right)).sum() / len(sure))


def describe(scores: dict[str, Any]) -> str:
    """`scores` in a line."""
    low, high = scores["interval"]
    return f"{scores['error']:.2%} on {scores['images']:,} images (95%: {low:.1%} to {high:.1%})"


def share(name: str, hits: int, count: int, worth: float) -> dict[str, Any]:
    """A share under `name`, beside its interval. A share of nothing is None."""
    return {
        name: float(hits / count) if count else None,
        f"{name}_interval": interval(hits, count, worth) if count else None,
    }


def by_class(
    y: np.ndarray, guesses: np.ndarray, names: Sequence[str], worth: float = 1.0
) -> list[dict[str, Any]]:
    """Each class's count, precision and recall, with their intervals."""
    if y.ndim == 2:
        each = y, guesses * (y >= 0), guesses * (y == 1)
    else:
        each = y, guesses, y[y == guesses]
    counts = (class_counts(labels, len(names)) for labels in each)
    return [
        {"name": name, "images": int(given)}
        | share("precision", right, guessed, worth)
        | share("recall", right, given, worth)
        for name, given, guessed, right in zip(names, *counts, strict=True)
    ]


def describe_classes(found: dict[str, Any]) -> list[str]:
    """Any AUROC, and a line for each of the ten classes that are found least."""

    def shown(row: dict[str, Any], name: str, form: str = ".0%") -> str:
        low, high = row[f"{name}_interval"]
        return f"{row[name]:{form}} ({low:{form}} to {high:{form}})"

    rows = sorted((row for row in found["classes"] if row["images"]), key=lambda r: r["recall"])
    lines = [f"The AUROC is {shown(found, 'auroc', '.3f')}."] if found["auroc"] is not None else []
    if (mean := found.get("mean_average_precision")) is not None:
        lines.append(f"The mean average precision is {mean:.3f}.")
    return lines + [
        f"{row['name']!r} has a recall of {shown(row, 'recall')}"
        + ("." if row["precision"] is None else f" and a precision of {shown(row, 'precision')}.")
        for row in rows[:10]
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
