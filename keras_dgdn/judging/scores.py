"""Scoring probabilities against labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_Z = 1.959964  # Intervals hold 95%.


def interval(hits: float, count: float, worth: float = 1.0) -> list[float]:
    """Wilson's interval for a share, where a trial is `worth` so many independent ones.

    It stays honest near zero and on few images.
    """
    share, pull = float(hits / count), _Z**2 / float(count * worth)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + way * reach) / (1 + pull) for way in (-1, 1))
    return [low if share > 0 else 0.0, high if share < 1 else 1.0]


def worth_in_groups(hits: np.ndarray, units: np.ndarray) -> float:
    """How many independent trials one of these is worth, where those of a group go together.

    A few groups that all went well say little about that, so one more is imagined that did not.
    """
    groups, sizes = np.unique(units, return_inverse=True, return_counts=True)[1:]
    if len(sizes) == len(units):
        return 1.0
    gaps, size = hits - hits.mean(), sizes @ sizes / len(units)
    together = np.square(np.bincount(groups, gaps)).sum() + size**2
    return float(min(1, (gaps @ gaps + size) / together))


def wider_interval(share: float, count: float) -> list[float]:
    """Agresti and Coull's interval, which unlike Wilson's reaches zero after one or two hits."""
    middle = (share * count + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(middle * (1 - middle) / (count + _Z**2))
    return [max(0.0, middle - reach), min(1.0, middle + reach)]


def auroc(
    wanted: np.ndarray, scores: np.ndarray, units: np.ndarray, worth: float = 1.0
) -> tuple[float, list[float]]:
    """The AUROC, and Newcombe's (2006) interval for it, which keeps a width at 1."""
    others = np.sort(scores[~wanted])
    # For each wanted image, the share of the others that score lower. A tie counts half.
    below, up_to = (np.searchsorted(others, scores[wanted], side) for side in ("left", "right"))
    ahead = (below + up_to) / (2 * len(others))
    worth *= worth_in_groups(ahead, units[wanted])
    found, true = round(float(ahead.mean()), 4), np.arange(10_001) / 10_000
    pairs = (len(wanted) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    variance = true * (1 - true) * (1 + pairs) / (wanted.sum() * (~wanted).sum() * worth)
    likely = true[np.square(true - found) <= _Z**2 * variance + 1e-12]
    return found, [float(likely.min()), float(likely.max())]


def calibration_error(sure: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    """The expected gap between the top probability and the accuracy, over bins of equal width."""
    places = np.minimum((sure * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, sure - right)).sum() / len(sure))


def describe(scores: dict[str, Any]) -> str:
    """Put an error and its interval in one line."""
    low, high = scores["interval"]
    return f"{scores['error']:.2%} on {scores['images']:,} images (95%: {low:.1%} to {high:.1%})"


def interval_of(hits: np.ndarray, units: np.ndarray, worth: float = 1.0) -> list[float]:
    """The interval for the share of `hits`, among images in the groups that `units` numbers."""
    return interval(hits.sum(), len(hits), worth * worth_in_groups(hits, units))


def by_class(
    y: np.ndarray, guesses: np.ndarray, names: Sequence[str], units: np.ndarray, worth: float = 1.0
) -> list[dict[str, Any]]:
    """Each class's count, precision and recall, with intervals. A share of nothing is None."""
    rows = []
    for number, name in enumerate(names):
        if y.ndim == 2:
            own, given = y[:, number] == 1, (guesses[:, number] == 1) & (y[:, number] >= 0)
        else:
            own, given = y == number, guesses == number
        row: dict[str, Any] = {"name": name, "images": int(own.sum())}
        for key, hits, among in (("precision", own, given), ("recall", given, own)):
            row[key] = row[f"{key}_interval"] = None
            if among.any():
                row[key] = float(hits[among].mean())
                row[f"{key}_interval"] = interval_of(hits[among], units[among], worth)
        rows.append(row)
    return rows


def describe_classes(found: dict[str, Any]) -> list[str]:
    """Give a line for any AUROC, and one for each of the ten classes that are found least."""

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
    """Put the result of `compare` in words."""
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
