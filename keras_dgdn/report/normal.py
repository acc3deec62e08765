"""Scoring a model of what is normal by how well it tells other images from those."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet, Split, sample
from keras_dgdn.judging import normal_scores, outcome
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report.presenter import Predicting, Presenter, Trained
from keras_dgdn.targets.normal import own_class

_LOOKED_AT, _DRAWN_FROM, _SHOWN = 3000, 1000, 24


def _novelty(served: Predictor, split: Split, rows: np.ndarray) -> np.ndarray:
    found = outcome.predict(served, split, rows).novelty
    assert found is not None
    return found


class NormalPresenter(Presenter):
    """Labeled held-out images score such a model."""

    def remark(self, catalogue: Catalogue, data: ImageSet, options: Options) -> None:
        if own_class(data) is None:
            message = "No image has a label, so training would model the images alone."
            catalogue.problems.add("labels", message)
        else:
            catalogue.notes.add("labels", self.target.introduce(data))

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        from keras_dgdn.report import choices, figures, overlays, rendering

        data, model, served, *_ = trained
        metrics |= {"novelty_threshold": model.novelty_threshold, "warnings": []}
        rows = np.random.default_rng(0).permutation(
            sample(np.arange(len(data.train.y)), _LOOKED_AT)
        )
        seen = data.train.x[rows[:_DRAWN_FROM]]
        part, shown, novelty, unusual = "training", data.train, None, np.zeros(0)
        for name, split in (("validation", data.validation), ("test", data.test)):
            # Validation images that are all normal have set the threshold, and say nothing of it.
            if not split or (name == "validation" and (split.y == data.train.y[0]).all()):
                continue
            part, shown, rows = name, split, self.target.scored_rows(split)
            novelty = _novelty(served, split, rows)
            try:
                normal = split.y[rows] == normal_scores.normal_class(
                    served.metadata.normal_class, data.class_names
                )
            except InputError as error:
                metrics["warnings"].append(f"The {name} images were not scored. {error}")
                continue
            metrics[name] = normal_scores.score(novelty, novelty > model.novelty_threshold, normal)
            unusual = novelty[~normal]
        novelty = _novelty(served, shown, rows) if novelty is None else novelty
        labels = dict(enumerate(data.class_names))
        drawn = {}
        if trained.drawing:
            from keras_dgdn.report.pictures import pictures

            drawn = pictures(trained.drawing, seen)
        rendering.write_page(
            report,
            "images.html",
            trained.drawing,
            metrics,
            seen[: rendering.RECONSTRUCTIONS],
            pictures={name: figures.embedded(picture) for name, picture in drawn.items()},
            unusual=[
                overlays.card(served, shown, row) | {"label": labels.get(shown.y[row])}
                for row in rows[np.argsort(-novelty, kind="stable")[:_SHOWN]]
            ],
            thresholds=choices.for_novelty(
                model.decider.novelty_scores, model.decider.novelty_units, unusual, report.parent
            ),
            part=part,
            looked_at=len(rows),
        )

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        splits = [name for name in ("validation", "test") if name in metrics]
        return [
            f"An image is flagged as novel above a score of {metrics['novelty_threshold']:.2f}.",
            *(f"{name.capitalize()} images: {self.describe(metrics[name])}" for name in splits),
        ]

    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        images: Sequence[int],
        predicting: Predicting,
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
        query = "SELECT class FROM images WHERE id = ?"
        found = [
            (said.novelty, said.novel, catalogue.one(query, image) == normal)
            for said, image in predicting()
        ]
        return normal_scores.score(*map(np.array, zip(*found, strict=True)))

    def describe(self, found: dict[str, Any]) -> str:
        return normal_scores.describe(found)
