"""How good a classifier is, from its answers for labeled images, and how sure that figure is."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from dgdn_runtime.rule import Rule
from keras_dgdn.decisions.held_out import VALIDATION, HeldOut
from keras_dgdn.report import health, scores

# The folds' models share most of their labels, so their mistakes vary more than those of
# independent trials (Bates, Hastie and Tibshirani, 2024). This was chosen on validation images.
_WORTH_OF_A_FOLD = 1 / 1.5


def of_answers(
    probabilities: np.ndarray,
    y: np.ndarray,
    names: Sequence[str],
    rule: Rule | None,
    novel: np.ndarray | None = None,
    worth: float = 1.0,
) -> dict[str, Any]:
    """What `evaluate` gives. In the intervals, an image counts as `worth` independent ones."""
    guesses, likeliest = (rule or Rule()).choose(probabilities), probabilities.argmax(axis=1)
    wrong, sure = guesses != y, rule.sure(probabilities, novel) if rule else None
    commonest = int(np.bincount(y).argmax())
    found: dict[str, Any] = {
        "images": len(y),
        "error": float(wrong.mean()),
        "interval": scores.interval(wrong.sum(), len(y), worth),
        "calibration_error": round(
            scores.calibration_error(probabilities.max(axis=1), likeliest == y), 4
        ),
        "commonest_error": float(np.mean(y != commonest)),
        "classes": scores.by_class(y, guesses, names, worth),
        "auroc": None,
        "auroc_interval": None,
        "sure": None if sure is None else float(sure.mean()),
        "sure_error": float(wrong[sure].mean()) if sure is not None and sure.any() else None,
    }
    if len(names) == 2 == len(set(y)):
        # Near certainty, only the smaller probability has digits left.
        lead = np.diff(np.log(probabilities.clip(1e-30)), axis=1)[:, 0]
        found["auroc"], found["auroc_interval"] = scores.auroc(y == 1, lead, worth)
    warnings = health.no_better(y, likeliest, names) + health.too_few(found["classes"])
    return found | {"warnings": warnings}


def worth_of(held: HeldOut, wrong: np.ndarray) -> float:
    """How many independent trials one image is worth, given that a group's mistakes go together."""
    gaps = wrong - wrong.mean()
    together = np.square(np.bincount(held.units, gaps)).sum()
    worth = min(1, np.square(gaps).sum() / together) if together else 1
    return float(worth if held.method == VALIDATION else worth * _WORTH_OF_A_FOLD)


def as_if_new(rule: Rule) -> Rule:
    """For the images that set the thresholds. One that lies just on its own would have missed."""
    above = (
        float(np.nextafter(np.float32(each.threshold), np.float32(2))) for each in rule.catches
    )
    catches = (c._replace(threshold=t) for c, t in zip(rule.catches, above, strict=True))
    return dataclasses.replace(rule, catches=tuple(catches))


def of_held_out(held: HeldOut, names: Sequence[str], rule: Rule) -> dict[str, Any]:
    """The `estimate` of `metrics.json`, for a model whose thresholds came from these answers."""
    fair = as_if_new(rule)
    worth = worth_of(held, fair.choose(held.probabilities) != held.y)
    found = of_answers(held.probabilities, held.y, names, fair, worth=worth)
    if held.method != VALIDATION:  # The final model has more labels than any fold's had.
        found["interval"] = scores.wider_interval(found["error"], len(held.y) * worth)
    del found["sure_error"]  # The threshold was chosen to make this figure low.
    return found | {"method": held.method}
