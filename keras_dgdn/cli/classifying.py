"""The end of a classifier's run: score it and report."""

from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from keras_dgdn.cli.opening import KerasPredictor
from keras_dgdn.data import splitting
from keras_dgdn.data.images import UNLABELED, ImageSet, sample
from keras_dgdn.report import health, outcome, page, scores

# The warnings, the map and the search for wrong labels look at this many labeled training images,
# and at as many unlabeled ones.
_LOOKED_AT = 3000


def _warnings(training: outcome.Outcome, data: ImageSet, history: dict[str, Any]) -> list[str]:
    unlabeled = training.guesses[training.y == UNLABELED]
    guesses = unlabeled if len(unlabeled) >= len(training.guesses) / 2 else training.guesses
    found = health.collapse(guesses, data.train.y[data.train.labeled()], data.class_names)
    if data.validation:
        found += health.late_fall(history["val_accuracy"], len(data.validation.labeled()))
    return found


def conclude(
    out: Path, data: ImageSet, model: Any, served: Predictor, alone: Any, metrics: dict[str, Any]
) -> list[str]:
    """Add the scores to `metrics`, write the report, and return the lines to print."""
    others = sample(np.flatnonzero(data.train.y == UNLABELED), _LOOKED_AT)
    rows = np.append(data.train.labeled(_LOOKED_AT), others)
    training, scored = outcome.predict(served, data.train, rows), None
    metrics["temperature"] = float(model.head.temperature.numpy())
    metrics["warnings"] = _warnings(training, data, metrics["history"])
    lines = []
    for name, split in (("validation", data.validation), ("test", data.test)):
        if split:
            scored = outcome.predict(served, split, split.labeled())
            metrics[name] = scored.score()
            lines.append(f"{name.capitalize()} error: {scores.describe(metrics[name])}")
    if alone and scored:
        other = outcome.predict(KerasPredictor(alone), scored.split, scored.rows)
        metrics["comparison"] = scores.compare(scored.right, other.right)
        lines.append(scores.verdict(metrics["comparison"]))
    page.write_report(out / "report.html", model, metrics, training, scored)
    return lines or [splitting.NO_ESTIMATE]
