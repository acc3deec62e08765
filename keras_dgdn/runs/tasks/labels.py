"""The task of giving each image a class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet, sample
from keras_dgdn.data.names import key
from keras_dgdn.report import health, outcome, scores
from keras_dgdn.runs.progress import Reporter
from keras_dgdn.runs.request import Source
from keras_dgdn.runs.tasks.task import Answers, Known, Task, Trained
from keras_dgdn.training import sizing
from keras_dgdn.training.recipes import Recipe

# The warnings, the map and the search for wrong labels look at this many labeled training images,
# and at as many unlabeled ones.
_LOOKED_AT = 3000


def _counts(data: ImageSet) -> np.ndarray:
    return np.bincount(data.train.y[data.train.labeled()], minlength=len(data.class_names))


def _warnings(training: outcome.Outcome, data: ImageSet, history: dict[str, Any]) -> list[str]:
    unlabeled = training.guesses[training.y == UNLABELED]
    guesses = unlabeled if len(unlabeled) >= len(training.guesses) / 2 else training.guesses
    found = health.collapse(guesses, data.train.y[data.train.labeled()], data.class_names)
    found += health.rare(_counts(data), data.class_names)
    if data.validation and not health.rare(_counts(data), data.class_names):
        found += health.late_fall(history["val_accuracy"], len(data.validation.labeled()))
    return found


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
    fields = ("label", "probability")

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

    def keeps_best(self, data: ImageSet) -> bool:
        """Accuracy would favour the weights that never predict a rare class."""
        return not health.rare(_counts(data), data.class_names)

    def remark(self, catalogue: Catalogue, data: ImageSet) -> None:
        super().remark(catalogue, data)
        for warning in health.rare(_counts(data), data.class_names):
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
        metrics["temperature"] = float(model.head.temperature.numpy())
        taught = "distillation" in metrics  # A student is judged beside its teacher instead.
        metrics["warnings"] = [] if taught else _warnings(training, data, metrics["history"])
        for name, split in (("validation", data.validation), ("test", data.test)):
            if split:
                scored = outcome.predict(served, split, self.scored_rows(split))
                metrics[name] = scored.score()
        if alone and scored:
            other = outcome.predict(alone, scored.split, scored.rows)
            metrics["comparison"] = scores.compare(scored.right, other.right)
        page.write_report(report, model, served, metrics, training, scored)

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        splits = [name for name in ("validation", "test") if name in metrics]
        lines = [f"{name.capitalize()} error: {scores.describe(metrics[name])}" for name in splits]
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
        names = match_classes(
            catalogue, predictor.class_names, sorted({each.number for each in known})
        )
        found = [(said.probability, said.label == names[truth.number]) for said, truth in answers()]
        return scores.score(*map(np.array, zip(*found, strict=True)))

    def describe(self, found: dict[str, Any]) -> str:
        return f"The error is {scores.describe(found)}"
