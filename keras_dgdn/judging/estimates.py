"""How good a classifier is, from its answers for labeled images, and how sure that figure is."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.judging import health, scores
from keras_dgdn.judging.held_out import VALIDATION, HeldOut

# The folds' models share most of their labels, so their mistakes vary more than those of
# independent trials (Bates, Hastie and Tibshirani, 2024). This was chosen on validation images.
_WORTH_OF_A_FOLD = 1 / 1.5


def _of_classes(
    probabilities: np.ndarray, y: np.ndarray, names: Sequence[str], units: np.ndarray, worth: float
) -> dict[str, Any]:
    likeliest = probabilities.argmax(axis=1)
    found: dict[str, Any] = {
        "calibration_error": scores.calibration_error(probabilities.max(axis=1), likeliest == y),
        "commonest_error": float(np.mean(y != np.bincount(y).argmax())),
        "warnings": health.no_better(y, likeliest, names),
    }
    if len(names) == 2 == len(set(y)):
        # Near certainty, only the smaller probability has digits left.
        lead = np.diff(np.log(probabilities.clip(1e-30)), axis=1)[:, 0]
        found["auroc"], found["auroc_interval"] = scores.auroc(y == 1, lead, units, worth)
    return found


def _of_tags(
    probabilities: np.ndarray, y: np.ndarray, rows: list[dict[str, Any]]
) -> dict[str, Any]:
    """The scores of a model of tags. Each class's row also gains its average precision."""
    from sklearn.metrics import average_precision_score

    known, rule = y >= 0, Tagging()
    for row, truth, own, seen in zip(rows, y.T, probabilities.T, known.T, strict=True):
        found = row["images"] and round(float(average_precision_score(truth[seen], own[seen])), 4)
        row["average_precision"] = found if row["images"] else None
    each = [row["average_precision"] for row in rows if row["images"]]
    usual = 2 * (y == 1).sum(axis=0) > known.sum(axis=0)
    own, simple = (np.sum((said != y) & known) for said in (rule.choose(probabilities), usual))
    warning = "The model is no better than always giving each class its commoner answer, yes or no."
    return {
        "calibration_error": scores.calibration_error(probabilities[known], y[known] == 1),
        "commonest_error": float(np.mean(~rule.right(usual, y))),
        "mean_average_precision": float(np.mean(each)) if each else None,
        "warnings": [warning] * bool(own >= simple > 0),
    }


def of_answers(
    probabilities: np.ndarray,
    y: np.ndarray,
    names: Sequence[str],
    rule: Rule | None,
    novel: np.ndarray | None = None,
    units: np.ndarray | None = None,
    worth: float = 1.0,
) -> dict[str, Any]:
    """What `evaluate` gives. Images of one group share a number in `units`.

    Apart from that, an image counts as `worth` independent ones in the intervals.
    """
    units = np.arange(len(y)) if units is None else units
    guesses = (rule or Rule()).choose(probabilities)
    wrong, sure = (
        ~(rule or Rule()).right(guesses, y),
        rule.sure(probabilities, novel) if rule else None,
    )
    rows = scores.by_class(y, guesses, names, units, worth)
    found: dict[str, Any] = {
        "images": len(y),
        "error": float(wrong.mean()),
        "interval": scores.interval_of(wrong, units, worth),
        "classes": rows,
        "auroc": None,
        "auroc_interval": None,
        "sure": None if sure is None else float(sure.mean()),
        "sure_error": float(wrong[sure].mean()) if sure is not None and sure.any() else None,
    }
    if isinstance(rule, Tagging):
        found |= _of_tags(probabilities, y, rows)
    else:
        found |= _of_classes(probabilities, y, names, units, worth)
    found["calibration_error"] = round(found["calibration_error"], 4)
    found["warnings"] += health.too_few(rows)
    return found


def worth_of(held: HeldOut) -> float:
    """How many independent trials one held-out image is worth, apart from its group."""
    return 1.0 if held.method == VALIDATION else _WORTH_OF_A_FOLD


def as_if_new(rule: Rule) -> Rule:
    """Raise the thresholds a hair, so that the image which set one does not count as found."""
    above = (
        float(np.nextafter(np.float32(each.threshold), np.float32(2))) for each in rule.catches
    )
    catches = (c._replace(threshold=t) for c, t in zip(rule.catches, above, strict=True))
    return dataclasses.replace(rule, catches=tuple(catches))


def of_held_out(held: HeldOut, names: Sequence[str], rule: Rule) -> dict[str, Any]:
    """The `estimate` of `metrics.json`, for a model whose thresholds came from these answers."""
    fair, worth = as_if_new(rule), worth_of(held)
    found = of_answers(held.probabilities, held.y, names, fair, units=held.units, worth=worth)
    if held.method != VALIDATION:  # The final model has more labels than any fold's had.
        wrong = ~fair.right(fair.choose(held.probabilities), held.y)
        count = len(wrong) * worth * scores.worth_in_groups(wrong, held.units)
        found["interval"] = scores.wider_interval(found["error"], count)
    del found["sure_error"]  # The threshold was chosen to make this figure low.
    return found | {"method": held.method}
