"""Scoring a classifier by its error."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet, sample
from keras_dgdn.judging import estimates, health, outcome, scores
from keras_dgdn.judging.held_out import VALIDATION
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report.presenter import Predicting, Presenter, Trained
from keras_dgdn.targets.classes import Classes
from keras_dgdn.trained_model import TrainedClassifier

# The warnings and the search for wrong labels look at this many labeled training images, and at as
# many unlabeled ones.
_LOOKED_AT = 3000


def _held_out_warnings(metrics: dict[str, Any]) -> list[str]:
    """The warnings of the test split or of the estimate, whichever scored more images."""
    parts = [metrics[name] for name in ("test", "estimate") if name in metrics]
    return max(parts, key=lambda part: part["images"])["warnings"] if parts else []


def _signs_of_harm(training: outcome.Outcome, data: ImageSet, history: Any) -> list[str]:
    """Warnings from the answers for some training images, and from the run's history."""
    guesses = training.probabilities.argmax(axis=1)
    unlabeled = guesses[training.y == UNLABELED]
    guesses = unlabeled if len(unlabeled) >= len(guesses) / 2 else guesses
    found = health.collapse(guesses, data.train.y[data.train.labeled()], data.class_names)
    if (rare := health.rare_in(data)) or not (data.validation and "val_accuracy" in history):
        return found + rare
    return found + health.late_fall(history["val_accuracy"], len(data.validation.labeled()))


class ClassPresenter(Presenter):
    """It serves for one class an image, and for several."""

    target: Classes

    def remark(self, catalogue: Catalogue, data: ImageSet, options: Options) -> None:
        super().remark(catalogue, data, options)
        for warning in health.rare_in(data):
            catalogue.notes.add("rare classes", warning)

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        from keras_dgdn.report import page

        data, model, served, _, alone = trained
        assert isinstance(model, TrainedClassifier)
        assert model.decider.rule
        others = sample(np.flatnonzero(data.train.y == UNLABELED), _LOOKED_AT)
        rows = np.append(data.train.labeled(_LOOKED_AT), others)
        training, scored = outcome.predict(served, data.train, rows), None
        names, held, rule = served.class_names, model.decider.held_out, model.decider.rule
        metrics["temperature"] = model.temperature
        # A student is judged beside its teacher instead, and each tag apart from the others.
        apart = "distillation" in metrics or served.metadata.multi_label
        metrics["warnings"] = [] if apart else _signs_of_harm(training, data, metrics["history"])
        for name, split in (("validation", data.validation), ("test", data.test)):
            if split:
                scored = outcome.predict(served, split, self.target.scored_rows(split))
                metrics[name] = scored.score(names)
        if held:
            metrics["estimate"] = estimates.of_held_out(held, names, rule)
            metrics["warnings"] += health.few_groups(held)
        metrics["warnings"] += _held_out_warnings(metrics)
        if alone and scored:
            other = outcome.predict(alone, scored.split, scored.rows)
            metrics["comparison"] = scores.compare(scored.right, other.right)
        test = scored if data.test else None
        page.write_report(report, trained, metrics, training, test)

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        splits = [name for name in ("validation", "test") if name in metrics]
        lines = [f"{name.capitalize()} error: {scores.describe(metrics[name])}" for name in splits]
        if (found := metrics.get("estimate")) and found["method"] != VALIDATION:
            lines.insert(0, f"Error by {found['method']}: {scores.describe(found)}")
        if "comparison" in metrics:
            lines.append(scores.verdict(metrics["comparison"]))
        return lines or [self.no_estimate] * ("distillation" not in metrics)

    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        images: Sequence[int],
        predicting: Predicting,
        reporter: Reporter,
    ) -> dict[str, Any]:
        classes = predictor.class_names
        self.target.truth(catalogue, images, classes)  # This refuses unknown classes first.
        said, scored = zip(*predicting(), strict=True)
        found = estimates.of_answers(
            np.stack([each.probabilities for each in said]),
            self.target.truth(catalogue, scored, classes),
            classes,
            predictor.metadata.rule,
            None if said[0].sure is None else np.array([not each.sure for each in said]),
        )
        for warning in found["warnings"]:
            reporter.warn(warning)
        return found

    def describe(self, found: dict[str, Any]) -> str:
        lines = [f"The error is {scores.describe(found)}", *scores.describe_classes(found)]
        if found["sure_error"] is not None:
            lines.append(
                f"The model is sure of {found['sure']:.1%} of the images, and "
                f"{found['sure_error']:.1%} of those answers are wrong."
            )
        return "\n".join(lines)
