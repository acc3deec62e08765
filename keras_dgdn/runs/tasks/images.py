"""The task of modelling images that have neither labels nor captions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet, sample
from keras_dgdn.runs.progress import Reporter
from keras_dgdn.runs.request import Source
from keras_dgdn.runs.tasks.task import Answers, Known, Task, Trained

_SCORED, _SHOWN = 3000, 24


class ImagesAlone(Task):
    """Trains an `ImageVAE`, and shows what it has learned and which images are unusual."""

    model_is = "of images alone"
    exports_novelty = True

    def remark(self, catalogue: Catalogue, data: ImageSet) -> None:
        message = "No image has a label, so training would model the images alone."
        catalogue.problems.add("labels", message)

    def refusal(self, data: ImageSet) -> str | None:
        count = len(data.train.y)
        return None if count >= 2 else f"Expected at least two images to train on. Found {count}."

    def introduce(self, data: ImageSet) -> str:
        return "No image has a label or a caption, so the model is one of the images alone."

    def build(self, data: ImageSet, keywords: dict[str, Any], earlier: Any) -> Any:
        from keras_dgdn.models.image_vae import ImageVAE

        return ImageVAE(data.image_shape, **keywords)

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        from keras_dgdn.report import figures, pictures, rendering

        model, split = trained.model, trained.data.train
        rows = np.random.default_rng(0).permutation(sample(np.arange(len(split.y)), _SCORED))
        parts = np.split(rows, range(200, len(rows), 200))
        scores = np.concatenate([model.novelty(split.x[part]) for part in parts])
        metrics |= {"novelty_threshold": model.novelty_threshold, "warnings": []}
        drawn = {}
        if model.modelled.has_pixels:
            drawn = pictures.pictures(model, split.x[rows[: pictures.LOOKED_AT]])
        unusual = [
            {
                "picture": figures.thumbnail(split.x[rows[i]], model.pixel_scale.get()),
                "file": split.files[rows[i]],
                "novelty": scores[i],
            }
            for i in np.argsort(-scores, kind="stable")[:_SHOWN]
        ]
        rendering.write_page(
            report,
            "images.html",
            model,
            metrics,
            split.x[rows[: rendering.RECONSTRUCTIONS]],
            pictures={name: figures.embedded(picture) for name, picture in drawn.items()},
            unusual=unusual,
            looked_at=len(rows),
        )

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        return [
            f"An image is flagged as novel above a score of {metrics['novelty_threshold']:.2f}."
        ]

    def catalogue_to_score(self, source: Source, name: str) -> Catalogue:
        raise InputError(
            f"Expected a model with classes or captions in {name}. Found a model {self.model_is}."
        )

    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        known: Sequence[Known],
        answers: Answers,
        reporter: Reporter,
    ) -> dict[str, Any]:
        raise NotImplementedError

    def describe(self, found: dict[str, Any]) -> str:
        raise NotImplementedError
