"""The task of giving each image a class."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data import tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, Grouping, ImageSet, class_counts, sample
from keras_dgdn.data.names import class_key as key
from keras_dgdn.data.source import Source
from keras_dgdn.judging import estimates, folds, health, outcome, scores
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learners import folding
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs.request import Request
from keras_dgdn.runs.tasks.task import Answers, Known, Task, Trained, novelty_images
from keras_dgdn.training import sizing
from keras_dgdn.training.recipes import Recipe

# The warnings, the map and the search for wrong labels look at this many labeled training images,
# and at as many unlabeled ones.
_LOOKED_AT = 3000


def _held_out_warnings(metrics: dict[str, Any]) -> list[str]:
    """Those of the figures that rest on the most images."""
    parts = [metrics[name] for name in ("test", "estimate") if name in metrics]
    return max(parts, key=lambda part: part["images"])["warnings"] if parts else []


def match_classes(
    catalogue: Catalogue, names: Sequence[str], numbers: Sequence[int]
) -> dict[int, str]:
    """The model's name for each of these classes of the catalogue."""
    known = {key(name): name for name in names}
    # An array's bare numbers are positions, unless the model's names are numbers too.
    if catalogue.archive and not all(name.isdecimal() for name in names):
        known = {str(number): name for number, name in enumerate(names)} | known
    labels = {number: catalogue.class_names[number] for number in numbers}
    if unknown := [label for label in labels.values() if key(label) not in known]:
        raise InputError(
            f"Expected the model's classes, {list(names[:20])}, in {catalogue.source}. "
            f"Found: {unknown[0]!r}."
        )
    return {n: label if label in names else known[key(label)] for n, label in labels.items()}


class Classifying(Task):
    """Trains a `LabeledVAE`, and scores it by its error."""

    model_is = "with classes"

    def cross_validates(self, catalogue: Catalogue, request: Request) -> bool:
        return folding.wanted(catalogue, request)

    def hold_out(self, catalogue: Catalogue, request: Request, trained_on: Container[str]) -> None:
        if not self.cross_validates(catalogue, request):
            super().hold_out(catalogue, request, trained_on)

    def require_enough(self, data: ImageSet, request: Request, grouping: Grouping | None) -> None:
        split = data.validation or data.train
        rows: Any = split.labeled() if data.validation else []
        if grouping and request.promises.need_labels:
            count = 10 if request.solved else folding.FOLDS
            dealt = folds.deal(tags.strata(split.labels), grouping, count)[0]
            rows = [row for fold in dealt for row in fold.scored]
        units = split.files.grouping().units[rows]
        request.promises.require_labels(data.class_names, split.labels[rows], units)
        request.promises.require_images(np.arange(novelty_images(data, request)))

    def decide(self, model: Any, data: ImageSet, promises: Promises) -> list[str]:
        """`fit` knew neither the validation images' groups, nor whether their labels were real."""
        if split := data.validation:
            rows = split.labeled()
            logits = folding.in_chunks(model.logits, split, rows)
            probabilities = model.head.calibrated(logits)
            units = split.files.subset(rows).grouping().units
            model.decider.keep(HeldOut(probabilities, split.labels[rows], units, rows, VALIDATION))
        elif model.decider.held_out and model.decider.held_out.method == VALIDATION:
            model.decider.keep(None)
        return super().decide(model, data, promises)

    def refusal(self, data: ImageSet) -> str | None:
        present = [data.class_names[n] for n in sorted(set(data.train.y[data.train.labeled()]))]
        if not present:
            return (
                "Expected labels: a folder for each class, a table with --labels, y in an .npz "
                f"file, or else --captions. Found {len(data.train.y):,} images to train on, and "
                "none has a label."
            )
        if len(present) < 2:
            return (
                f"Expected labeled images of two or more classes. Found only {present[0]!r}. To "
                "model its images alone, leave out --head, --compare and --start-from."
            )
        return None

    def steps(self, model: Any, data: ImageSet) -> int:
        usual, (x, y, *_) = super().steps(model, data), data.train
        if not model.modelled.has_pixels:
            return usual
        model.modelled.adopt(data)
        if model.targets.widen(model.modelled, x, y, model.recipe) is not y:
            return sizing.after_spreading(len(y), model.usual_batch_size, usual)
        # Larger images have smaller batches to save time, so those must not lengthen the run.
        return min(usual, sizing.steps(len(y), Recipe().batch_size, model.recipe.steps))

    def rare(self, data: ImageSet) -> list[str]:
        """A warning if some classes have far fewer labels than the largest."""
        return health.rare(class_counts(data.train.y, len(data.class_names)), data.class_names)

    def signs_of_harm(self, training: outcome.Outcome, data: ImageSet, history: Any) -> list[str]:
        """Warnings from the answers for some training images, and from the run's history."""
        guesses = training.probabilities.argmax(axis=1)
        unlabeled = guesses[training.y == UNLABELED]
        guesses = unlabeled if len(unlabeled) >= len(guesses) / 2 else guesses
        found = health.collapse(guesses, data.train.y[data.train.labeled()], data.class_names)
        if (rare := self.rare(data)) or not data.validation:
            return found + rare
        return found + health.late_fall(history["val_accuracy"], len(data.validation.labeled()))

    def truth(self, catalogue: Catalogue, known: Sequence[Known], names: list[str]) -> np.ndarray:
        """These images' labels, in terms of a model's classes."""
        matched = match_classes(catalogue, names, sorted({each.number for each in known}))
        numbers = {number: names.index(name) for number, name in matched.items()}
        return np.array([numbers[each.number] for each in known])

    def keeps_best(self, model: Any, data: ImageSet) -> bool:
        """Accuracy would favour the weights that never predict a rare class."""
        return not self.rare(data)

    def remark(self, catalogue: Catalogue, data: ImageSet, request: Request) -> None:
        super().remark(catalogue, data, request)
        for warning in self.rare(data):
            catalogue.notes.add("rare classes", warning)

    def introduce(self, data: ImageSet) -> str:
        labeled, classes = len(data.train.labeled()), len(data.class_names)
        return f"{labeled:,} of them are labeled, in {classes:,} classes."

    def build(self, data: ImageSet, keywords: dict[str, Any], earlier: Any) -> Any:
        from keras_dgdn.models.labeled_vae import LabeledVAE

        if earlier is None:
            return LabeledVAE(data.image_shape, data.class_names, **keywords)
        return LabeledVAE.from_model(
            earlier, data.class_names, image_shape=data.image_shape, **keywords
        )

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        from keras_dgdn.report import page

        data, model, served, alone = trained
        others = sample(np.flatnonzero(data.train.y == UNLABELED), _LOOKED_AT)
        rows = np.append(data.train.labeled(_LOOKED_AT), others)
        training, scored = outcome.predict(served, data.train, rows), None
        names, decider = model.class_names, model.decider
        metrics["temperature"] = float(model.head.temperature.numpy())
        taught = "distillation" in metrics  # A student is judged beside its teacher instead.
        metrics["warnings"] = (
            [] if taught else self.signs_of_harm(training, data, metrics["history"])
        )
        for name, split in (("validation", data.validation), ("test", data.test)):
            if split:
                scored = outcome.predict(served, split, self.scored_rows(split))
                metrics[name] = scored.score(names)
        if decider.held_out:
            metrics["estimate"] = estimates.of_held_out(decider.held_out, names, decider.rule)
            metrics["warnings"] += health.few_groups(decider.held_out)
        metrics["warnings"] += _held_out_warnings(metrics)
        if alone and scored:
            other = outcome.predict(alone, scored.split, scored.rows)
            metrics["comparison"] = scores.compare(scored.right, other.right)
        test = scored if data.test else None
        page.write_report(report, model, served, data, metrics, training, test)

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        splits = [name for name in ("validation", "test") if name in metrics]
        lines = [f"{name.capitalize()} error: {scores.describe(metrics[name])}" for name in splits]
        if (found := metrics.get("estimate")) and found["method"] != VALIDATION:
            lines.insert(0, f"Error by {found['method']}: {scores.describe(found)}")
        if "comparison" in metrics:
            lines.append(scores.verdict(metrics["comparison"]))
        return lines or [self.no_estimate] * ("distillation" not in metrics)

    def catalogue_to_score(self, source: Source, name: str) -> Catalogue:
        if (catalogue := source.catalogue()).has_captions:
            raise InputError(f"Expected labels, which {name} gives. Found captions: pass --labels.")
        return catalogue

    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        known: Sequence[Known],
        answers: Answers,
        reporter: Reporter,
    ) -> dict[str, Any]:
        self.truth(catalogue, known, predictor.class_names)  # This refuses unknown classes first.
        said, truths = zip(*answers(), strict=True)
        classes = predictor.class_names
        found = estimates.of_answers(
            np.stack([each.probabilities for each in said]),
            self.truth(catalogue, truths, classes),
            classes,
            predictor.metadata.rule,
            np.array([each.novel for each in said]) if predictor.has_novelty else None,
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
