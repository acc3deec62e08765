"""Scoring a model of what is normal by how well it tells other images from those."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.rule import USUAL_FALSE_ALARMS
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet, Split, sample
from keras_dgdn.judging import normal_scores, outcome
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report.basis import Basis, Scored
from keras_dgdn.report.presenter import Predicting, Presenter, Trained
from keras_dgdn.targets.normal import own_class
from keras_dgdn.trained_model import TrainedModel

_LOOKED_AT, _DRAWN_FROM, _SHOWN = 3000, 1000, 24


def _novelty(served: Predictor, split: Split, rows: np.ndarray) -> np.ndarray:
    found = outcome.predict(served, split, rows).novelty
    assert found is not None
    return found


def _oddest(split: Split, rows: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """The most novel rows first. A group's others come last, so that one part fills no page."""
    rows = rows[np.argsort(-novelty, kind="stable")]
    firsts = np.unique(split.files.subset(rows).grouping().units, return_index=True)[1]
    return rows[np.argsort(~np.isin(np.arange(len(rows)), firsts), kind="stable")]


class NormalPresenter(Presenter):
    """Labeled held-out images score such a model."""

    def remark(self, catalogue: Catalogue, data: ImageSet, options: Options) -> None:
        if own_class(data) is None:
            message = "No image has a label, so training would model the images alone."
            catalogue.problems.add("labels", message)
        else:
            catalogue.notes.add("labels", self.target.introduce(data))

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> Basis:
        from keras_dgdn.report import figures, good_images, overlays, rendering

        data, model, served, *_ = trained
        splits, warnings = {}, []
        own = np.random.default_rng(0).permutation(sample(np.arange(len(data.train.y)), _LOOKED_AT))
        seen, labels = data.train.x[own[:_DRAWN_FROM]], dict(enumerate(data.class_names))
        part, shown, rows, novelty = "", data.train, own[:0], np.zeros(0)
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
                warnings.append(f"The {name} images were not scored. {error}")
                continue
            units = split.files.subset(rows).grouping().units
            splits[name] = Scored(~normal, units, novelty=novelty)

        def cards(split: Split, rows: np.ndarray) -> list[dict[str, Any]]:
            return [
                overlays.card(served, split, row) | {"label": labels.get(split.y[row])}
                for row in rows[:_SHOWN]
            ]

        found, remarks = good_images.conclude(trained, metrics)
        if described := good_images.described(trained):
            own = np.setdiff1d(own, described.strays)
            oddest = _oddest(data.train, own, described.descriptions[own, -1])[:_SHOWN]
            odd = [good_images.card(trained, described, row) | {"label": None} for row in oddest]
        else:
            odd = cards(data.train, _oddest(data.train, own, _novelty(served, data.train, own)))
        drawn = {}
        if trained.drawing:
            from keras_dgdn.report.pictures import pictures

            drawn = pictures(trained.drawing, seen)
        values = {
            "pairs": rendering.redrawn(trained.drawing, seen[: rendering.RECONSTRUCTIONS]),
            "pictures": {name: figures.embedded(picture) for name, picture in drawn.items()},
            "unusual": cards(shown, rows[np.argsort(-novelty, kind="stable")]),
            "odd": odd,
            "trained_on": len(own),
            "part": part,
            "looked_at": len(rows),
        }
        self.present(
            basis := Basis.of(splits, values | found, warnings + remarks), model, metrics, report
        )
        return basis

    def present(
        self, basis: Basis, model: TrainedModel, metrics: dict[str, Any], report: Path
    ) -> None:
        """The `y` of a split says which of its images are not normal."""
        from keras_dgdn.report import choices, rendering

        threshold, decider, unusual = model.novelty_threshold, model.decider, np.zeros(0)
        metrics |= {"novelty_threshold": threshold, "warnings": list(basis.warnings)}
        for name, own in basis.splits.items():
            metrics[name] = normal_scores.score(own.novelty, own.novel(threshold), ~own.y)
            unusual = own.novelty[own.y]
        promised = metrics["thresholds"]["false_alarms"]
        rendering.write_page(
            report,
            "images.html",
            metrics,
            **basis.shown,
            present=(promised, float(np.mean(unusual <= threshold)) if len(unusual) else None),
            aim=promised or USUAL_FALSE_ALARMS,
            thresholds=choices.for_novelty(decider, unusual, report.parent),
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
