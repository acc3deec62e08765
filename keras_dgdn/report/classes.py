"""Scoring a classifier by its error."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from dgdn_runtime.rule import Rule
from dgdn_runtime.usual import either
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, Files, ImageSet, sample
from keras_dgdn.judging import estimates, health, outcome, scores
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report.basis import Basis, Scored
from keras_dgdn.report.presenter import Predicting, Presenter, Trained
from keras_dgdn.targets.classes import Classes
from keras_dgdn.trained_model import TrainedClassifier, TrainedModel

# The warnings and the search for wrong labels look at this many labeled training images, and at as
# many unlabeled ones.
_LOOKED_AT = 3000


def _held_out_warnings(metrics: dict[str, Any]) -> list[str]:
    """The warnings of the test split or of the estimate, whichever scored more images."""
    parts = [metrics[name] for name in ("test", "estimate") if name in metrics]
    return max(parts, key=lambda part: part["images"])["warnings"] if parts else []


def _for_estimate(model: TrainedModel, metrics: dict[str, Any]) -> HeldOut | None:
    """The held-out answers, unless they flatter a student whose teacher learned those labels."""
    return None if metrics.get("distillation", {}).get("known_labels") else model.decider.held_out


def _signs_of_harm(training: outcome.Outcome, data: ImageSet, metrics: Any) -> list[str]:
    """Warnings from the answers for some training images, and from the run's history."""
    history = metrics["history"]
    guesses = (training.rule or Rule()).plain().choose(training.probabilities)
    unlabeled = guesses[training.y == UNLABELED]
    guesses = unlabeled if len(unlabeled) >= len(guesses) / 2 else guesses
    found = health.collapse(guesses, data.train.y[data.train.labeled()], data.class_names)
    if (rare := health.rare_in(data)) or not (data.validation and "val_accuracy" in history):
        return found + rare
    images, went_back = len(data.validation.labeled()), metrics["kept_step"] != metrics["steps"]
    return found + health.late_fall(history["val_accuracy"], images, went_back)


class ClassPresenter(Presenter):
    """Scores and shows a classifier, with one class an image or with several."""

    target: Classes

    def remark(self, catalogue: Catalogue, data: ImageSet, options: Options) -> None:
        super().remark(catalogue, data, options)
        for warning in health.rare_in(data):
            catalogue.notes.add("rare classes", warning)

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> Basis:
        from keras_dgdn.report import good_images, page, sampling

        data, model, served, _, alone = trained
        assert isinstance(model, TrainedClassifier)
        others = sample(np.flatnonzero(data.train.y == UNLABELED), _LOOKED_AT)
        rows = np.append(data.train.labeled(_LOOKED_AT), others)
        training = outcome.predict(served, data.train, rows)
        metrics["temperature"] = model.temperature
        # A student is judged beside its teacher instead, and each tag apart from the others.
        apart = "distillation" in metrics or served.metadata.multi_label
        splits = {
            name: outcome.predict(served, split, self.target.scored_rows(split))
            for name, split in (("validation", data.validation), ("test", data.test))
            if split
        }
        judges = splits.get("validation")
        if data.reserved and (held := model.decider.held_out):
            judges = outcome.predict(served, data.reserved, held.rows)
        warnings = sampling.doubts(trained, training, judges)
        warnings += [] if apart else _signs_of_harm(training, data, metrics)
        if alone and (scored := splits.get("test") or splits.get("validation")):
            # The second model has no thresholds for recall, so neither is given any.
            plain = scored._replace(rule=dataclasses.replace(scored.rule or Rule(), catches=()))
            other = outcome.predict(alone, scored.split, scored.rows)
            metrics["comparison"] = scores.compare(plain.right, other.right)
        answers = {name: Scored.of(each) for name, each in splits.items()}
        shown = page.pictures(trained, training, splits.get("test"), _for_estimate(model, metrics))
        found, remarks = good_images.conclude(trained, metrics)
        basis = Basis.of(answers, shown | found, warnings + remarks)
        self.present(basis, model, metrics, report)
        return basis

    def present(
        self, basis: Basis, model: TrainedModel, metrics: dict[str, Any], report: Path
    ) -> None:
        from keras_dgdn.report import page, sampling

        names, held, rule = model.metadata().class_names, model.decider.held_out, model.decider.rule
        assert rule
        for name, own in basis.splits.items():
            novel = either(own.novel(model.novelty_threshold), own.unusual)
            metrics[name] = estimates.of_answers(
                own.probabilities, own.y, names, rule, novel, own.units
            )
        metrics["warnings"] = list(basis.warnings)
        if fair := _for_estimate(model, metrics):
            metrics["estimate"] = estimates.of_held_out(fair, names, rule)
            metrics["estimate"]["labels_differ"] = sampling.UNFAIR in basis.warnings
        if held:
            metrics["warnings"] += health.few_groups(held)
        metrics["warnings"] += _held_out_warnings(metrics)
        page.write_report(report, basis, model, metrics)

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        splits = [name for name in ("validation", "test") if name in metrics]
        lines = [f"{name.capitalize()} error: {scores.describe(metrics[name])}" for name in splits]
        if (found := metrics.get("estimate")) and found["method"] != VALIDATION:
            lines.insert(0, f"Error by {found['method']}: {scores.describe(found)}")
        if found and found.get("labels_differ"):
            lines.append(
                f"The error by {found['method']} may not hold for other images, since the labeled "
                "ones differ clearly from the unlabeled ones."
            )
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
            Files(catalogue, np.array(scored)).grouping().units,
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
