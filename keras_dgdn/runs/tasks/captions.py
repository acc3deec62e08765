"""The task of writing a caption for each image."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet, Split
from keras_dgdn.data.source import Source
from keras_dgdn.judging import caption_scores
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs.request import Request
from keras_dgdn.runs.tasks.task import Answers, Known, Task, Trained
from keras_dgdn.training import sizing
from keras_dgdn.training.recipes import Recipe
from keras_dgdn.using.keras_predictor import KerasPredictor

# Scores are taken on at most this many images of a split.
_SCORED = 5000


def _captions(predictor: Predictor, split: Split) -> list[str]:
    size = predictor.batch_size
    batches = (split.x[start : start + size] for start in range(0, len(split.y), size))
    return [result.caption or "" for batch in batches for result in predictor.stream(batch)]


class Captioning(Task):
    """Trains a `CaptioningVAE`, and scores it by BLEU, CIDEr and their like."""

    targets = "captions"
    model_is = "with captions"
    no_estimate = caption_scores.NO_ESTIMATE

    def check_options(self, request: Request) -> None:
        if request.head or request.start_from:
            raise InputError("Expected no --head or --start-from with captions.")

    def search_options(self, **options: Any) -> dict[str, Any]:
        return {name: value for name, value in options.items() if value is not None}

    def default_recipe(self, backbone: bool) -> Recipe:
        return Recipe.default(captions=True, backbone=backbone)

    def _borrows(self, model: Any, data: ImageSet) -> bool:
        from keras_dgdn.training import borrowing

        count = model.recipe.borrowed if model.backbone and not model.two_step else 0
        return borrowing.applies(int(np.sum(data.train.y != UNLABELED)), len(data.train.y), count)

    def steps(self, model: Any, data: ImageSet) -> int:
        recipe, known = model.recipe, data.train.y != UNLABELED
        return sizing.caption_steps(recipe, known, recipe.batch_size, self._borrows(model, data))

    def keeps_best(self, model: Any, data: ImageSet) -> bool:
        """Borrowed captions vary less than people's, so perplexity does not show what they add."""
        return not self._borrows(model, data)

    def scored_rows(self, split: Split) -> np.ndarray:
        return split.labeled(_SCORED)

    def refusal(self, data: ImageSet) -> str | None:
        if len(data.train.labeled()):
            return None
        return (
            f"Expected captions. Found {len(data.train.y):,} images to train on, and none has a "
            "usable one."
        )

    def introduce(self, data: ImageSet) -> str:
        return f"{len(data.train.labeled()):,} of them are captioned."

    def build(self, data: ImageSet, keywords: dict[str, Any], earlier: Any) -> Any:
        from keras_dgdn.models.captioning_vae import CaptioningVAE
        from keras_dgdn.text import vocabulary

        vocabulary.require_tensorflow_text()
        return CaptioningVAE(data.image_shape, **keywords)

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        from keras_dgdn.report import caption_page

        (data, model, served, alone), shown = trained, None
        metrics |= {"vocabulary": len(model.vocabulary), "warnings": []}
        for name, whole in (("validation", data.validation), ("test", data.test)):
            if whole:
                split = whole.subset(self.scored_rows(whole))
                # This comes first, since it fills a backbone's cache.
                perplexity = model.perplexity(model.modelled.keep(split.x), split.captions)
                shown = name, split, _captions(served, split)
                metrics[name] = caption_scores.score(shown[2], split.captions)
                metrics[name]["perplexity"] = float(perplexity)
                metrics["warnings"] = caption_scores.warnings(metrics[name])
        if shown is None:
            split = data.train.subset(data.train.labeled(caption_page.SHOWN))
            shown = "training", split, _captions(served, split)
        elif alone:
            others = _captions(alone, shown[1])
            metrics["comparison"] = caption_scores.compare(shown[2], others, shown[1].captions)
        rest = data.train.subset(np.flatnonzero(data.train.y == UNLABELED)[: caption_page.SHOWN])
        caption_page.write_report(report, model, metrics, *shown, (rest, _captions(served, rest)))

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        splits = [name for name in ("validation", "test") if name in metrics]
        lines = [f"{name.capitalize()}: {self.describe(metrics[name])}" for name in splits]
        if "comparison" in metrics:
            lines.append(caption_scores.verdict(metrics["comparison"]))
        return lines or [self.no_estimate]

    def catalogue_to_score(self, source: Source, name: str) -> Catalogue:
        if not (source.labels or source.captions) and source.path.is_dir():
            source = dataclasses.replace(source, captions=source.path)
        if not (catalogue := source.catalogue()).has_captions:
            raise InputError(
                f"Expected captions, which {name} gives. Found labels: pass --captions."
            )
        return catalogue

    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        known: Sequence[Known],
        answers: Answers,
        reporter: Reporter,
    ) -> dict[str, Any]:
        seen: list[np.ndarray] = []
        if isinstance(predictor, KerasPredictor):
            predictor.seen = seen
        found = [(said.caption or "", catalogue.captions_of(it.image)) for said, it in answers()]
        captions, references = zip(*found, strict=True)
        scored: dict[str, Any] = caption_scores.score(captions, references, meteor=True)
        scored["perplexity"] = None
        if scored["meteor"] is None:
            reporter.say("There is no METEOR score, which needs Java.")
        try:
            if not isinstance(predictor, KerasPredictor):
                raise InputError("It needs the .keras file.")
            inputs = np.concatenate(seen)
            scored["perplexity"] = predictor.model.perplexity(inputs, references)
        except InputError as error:
            reporter.say(f"There is no perplexity. {error}")
        scored["warnings"] = caption_scores.warnings(scored)
        for warning in scored["warnings"]:
            reporter.warn(warning)
        return scored

    def describe(self, found: dict[str, Any]) -> str:
        return caption_scores.describe(found)
