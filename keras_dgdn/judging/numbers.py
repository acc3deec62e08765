"""Solving a model of numbers, setting its intervals by held-out answers, and scoring it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from dgdn_runtime import Prediction
from keras_dgdn.data.folds import Folds
from keras_dgdn.judging import resampling, thresholds
from keras_dgdn.judging.cross_validation import cross_validate
from keras_dgdn.learning.numbers import Line, NumberLearner
from keras_dgdn.targets.heads import LEAST_NUMBERS

HOLDS, FOLDS = 0.9, 10


class Estimates(NamedTuple):
    """For some images: the true number, the model's number and interval, and the group."""

    truth: np.ndarray
    values: np.ndarray
    intervals: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, results: Iterable[Prediction], truth: np.ndarray, units: np.ndarray) -> "Estimates":
        """Take the numbers and the intervals from a model's results."""
        values, intervals = zip(*((each.value, each.interval) for each in results), strict=True)
        return cls(truth, np.array(values), np.array(intervals), units)


def _reach(gaps: np.ndarray, units: np.ndarray) -> float:
    """Few answers seldom reach far enough, so it is no less than a normal distribution gives."""
    groups = len(np.unique(units))
    normal = special.stdtrit(max(1, groups - 1), (1 + HOLDS) / 2) * np.sqrt(np.mean(gaps**2))
    ranked = thresholds.exceeded_by(gaps, 1 - HOLDS, units)
    return max(normal, ranked if np.isfinite(ranked) else gaps.max())


def solve(
    learner: NumberLearner, truth: np.ndarray, folds: Folds
) -> tuple[Line, Estimates, np.ndarray, str]:
    """Give the model, its answers for numbers hidden in turn, their rows, and the method."""
    found = (
        cross_validate(learner, truth, folds, FOLDS) if folds.fair.sum() >= LEAST_NUMBERS else None
    )
    found = found or cross_validate(learner, truth, folds.scoring_all(), FOLDS)
    assert found
    (held, turns), (values, deviations) = found, found[0].probabilities.T
    gaps = np.abs(values - held.y) / deviations
    learner.fit(np.arange(len(truth)))
    line = learner.line._replace(reach=np.array(_reach(gaps, held.units), "float32"))
    # A fold's intervals are set by the other folds, so that their share of hits is no tautology.
    others = {turn: (turns != turn) | (turns == turns[0]).all() for turn in np.unique(turns)}
    reaches = {turn: _reach(gaps[own], held.units[own]) for turn, own in others.items()}
    spans = (deviations * [reaches[turn] for turn in turns])[:, None] * [-1, 1]
    return (
        line,
        Estimates(held.y, values, np.maximum(values[:, None] + spans, line.least), held.units),
        held.rows,
        held.method,
    )


def score(answers: Estimates) -> dict[str, Any]:
    """Set the mean error beside that of always giving these images' median."""
    truth, values, intervals, units = answers
    errors, plain = np.abs(values - truth), np.abs(np.median(truth) - truth)
    gain = resampling.interval(lambda rows: np.mean(plain[rows] - errors[rows]), units)
    warning = (
        "The model is not clearly better than always answering the median, which is "
        f"{np.median(truth):.4g}. The images may not show this number, or it takes more of them."
    )
    return {
        "images": len(truth),
        "error": float(errors.mean()),
        "interval": resampling.interval(lambda rows: errors[rows].mean(), units),
        "median_error": float(plain.mean()),
        "held": float(np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1]))),
        "width": float(np.diff(intervals).mean()),
        "warnings": [] if (gain[0] if gain else plain.mean() - errors.mean()) > 0 else [warning],
    }


def describe(found: dict[str, Any]) -> str:
    """Put the result of `score` in words."""
    span = found["interval"] and " (95% interval {:.3g} to {:.3g})".format(*found["interval"])
    return (
        f"off by {found['error']:.3g} on average{span or ''} on {found['images']:,} images, where "
        f"their median is off by {found['median_error']:.3g}. The intervals held "
        f"{found['held']:.0%} of the true numbers, and were {found['width']:.3g} wide."
    )
