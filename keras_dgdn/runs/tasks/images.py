"""The task of modelling what is normal, from images of one class or without labels."""

import dataclasses
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data import splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet, Split, sample
from keras_dgdn.data.source import Source
from keras_dgdn.judging import normal_scores
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs.request import Request
from keras_dgdn.runs.tasks.task import Answers, Known, Task, Trained

_LOOKED_AT, _SHOWN = 3000, 24


def _own_class(data: ImageSet) -> str | None:
    """The one class of the training images, if they have a label."""
    return None if data.train.y[0] == UNLABELED else data.class_names[data.train.y[0]]


def _novelty(model: Any, split: Split, rows: np.ndarray) -> np.ndarray:
    parts = np.split(rows, range(200, len(rows), 200))
    return np.concatenate([model.novelty(split.x[part]) for part in parts])


class ImagesAlone(Task):
    """Trains an `ImageVAE`, which flags unusual images. Labeled held-out images score it."""

    model_is = "of images alone"
    exports_novelty = True

    def hold_out(self, catalogue: Catalogue, request: Request, trained_on: Container[str]) -> None:
        """Some images are held out to set the threshold. On a backbone, all take turns at that."""
        if catalogue.one("SELECT count(*) FROM images WHERE split = 'train' AND class >= 0"):
            query = "UPDATE images SET split = 'unused' WHERE split = 'train' AND class < 0"
            if count := catalogue.db.execute(query).rowcount:
                catalogue.notes.add(
                    "labels",
                    f"All the training labels are of one class, so the model learns what is normal "
                    f"from those images. The {count:,} unlabeled ones are left out. To train a "
                    "classifier, label images of a second class.",
                )
        first = request.older_format == 1
        none = first or (request.validation is None and request.resizing.backbone)
        splitting.hold_out(catalogue, 0 if none else request.validation, request.seed, alone=True)

    def remark(self, catalogue: Catalogue, data: ImageSet, request: Request) -> None:
        if _own_class(data) is None:
            message = "No image has a label, so training would model the images alone."
            catalogue.problems.add("labels", message)
        else:
            catalogue.notes.add("labels", self.introduce(data))

    def refusal(self, data: ImageSet) -> str | None:
        count = len(data.train.y)
        return None if count >= 2 else f"Expected at least two images to train on. Found {count}."

    def introduce(self, data: ImageSet) -> str:
        if name := _own_class(data):
            return f"All are labeled {name!r}, so the model learns to flag images that differ."
        return "No image has a label or a caption, so the model is one of the images alone."

    def for_fit(self, data: ImageSet) -> ImageSet:
        """Only validation images like the training images may set the threshold."""
        if not data.validation:
            return data
        rows = np.flatnonzero(data.validation.y == data.train.y[0])
        return dataclasses.replace(
            data, validation=data.validation.subset(rows) if len(rows) else None
        )

    def build(self, data: ImageSet, keywords: dict[str, Any], earlier: Any) -> Any:
        from keras_dgdn.models.image_vae import ImageVAE

        model = ImageVAE(data.image_shape, **keywords)
        model.normal_class = _own_class(data)
        return model

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        from keras_dgdn.report import choices, figures, overlays, pictures, rendering

        data, model, served, _ = trained
        metrics |= {"novelty_threshold": model.novelty_threshold, "warnings": []}
        rows = np.random.default_rng(0).permutation(
            sample(np.arange(len(data.train.y)), _LOOKED_AT)
        )
        seen = data.train.x[rows[: pictures.LOOKED_AT]]
        part, shown, novelty, unusual = "training", data.train, None, np.zeros(0)
        for name, split in (("validation", data.validation), ("test", data.test)):
            # Validation images that are all normal have set the threshold, and say nothing of it.
            if not split or (name == "validation" and (split.y == data.train.y[0]).all()):
                continue
            part, shown, rows = name, split, self.scored_rows(split)
            novelty = _novelty(model, split, rows)
            try:
                normal = split.y[rows] == normal_scores.normal_class(
                    model.normal_class, data.class_names
                )
            except InputError as error:
                metrics["warnings"].append(f"The {name} images were not scored. {error}")
                continue
            metrics[name] = normal_scores.score(novelty, novelty > model.novelty_threshold, normal)
            unusual = novelty[~normal]
        novelty = _novelty(model, shown, rows) if novelty is None else novelty
        labels = dict(enumerate(data.class_names))
        drawn = pictures.pictures(model, seen) if model.modelled.has_pixels else {}
        rendering.write_page(
            report,
            "images.html",
            model,
            metrics,
            seen[: rendering.RECONSTRUCTIONS],
            pictures={name: figures.embedded(picture) for name, picture in drawn.items()},
            unusual=[
                overlays.card(served, shown, row) | {"label": labels.get(shown.y[row])}
                for row in rows[np.argsort(-novelty, kind="stable")[:_SHOWN]]
            ],
            thresholds=choices.for_novelty(model.decider.novelty_scores, unusual, report.parent),
            part=part,
            looked_at=len(rows),
        )

    def scored_rows(self, split: Split) -> np.ndarray:
        return split.labeled() if len(split.labeled()) else np.arange(len(split.y))

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        splits = [name for name in ("validation", "test") if name in metrics]
        return [
            f"An image is flagged as novel above a score of {metrics['novelty_threshold']:.2f}.",
            *(f"{name.capitalize()} images: {self.describe(metrics[name])}" for name in splits),
        ]

    def catalogue_to_score(self, source: Source, name: str) -> Catalogue:
        if (catalogue := source.catalogue()).has_captions:
            raise InputError(f"Expected labels to score {name} on. Found captions: pass --labels.")
        return catalogue

    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        known: Sequence[Known],
        answers: Answers,
        reporter: Reporter,
    ) -> dict[str, Any]:
        if not predictor.has_novelty:
            raise InputError(
                "Expected a model with novelty. Make one with `dgdn export --novelty`."
            )
        trained_on = predictor.metadata.normal_class
        normal = normal_scores.normal_class(trained_on, catalogue.class_names)
        if normal is None:
            reporter.say(f"No class is named {trained_on!r}, so no image counts as normal.")
        found = [(said.novelty, said.novel, truth.number == normal) for said, truth in answers()]
        return normal_scores.score(*map(np.array, zip(*found, strict=True)))

    def describe(self, found: dict[str, Any]) -> str:
        return normal_scores.describe(found)
