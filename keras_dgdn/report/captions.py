"""Scoring a captioner by BLEU, CIDEr and their like."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, Split
from keras_dgdn.judging import caption_scores
from keras_dgdn.model_predictor import ModelPredictor
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report.presenter import Predicting, Presenter, Trained

if TYPE_CHECKING:
    from keras_dgdn.models.captioning_vae import CaptioningVAE


def _captions(predictor: Predictor, split: Split) -> list[str]:
    size = predictor.batch_size
    batches = (split.x[start : start + size] for start in range(0, len(split.y), size))
    return [result.caption or "" for batch in batches for result in predictor.stream(batch)]


class CaptionPresenter(Presenter):
    """Perplexity needs the model in Keras. All other scores can come from an ONNX file."""

    no_estimate = caption_scores.NO_ESTIMATE

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        from keras_dgdn.report import caption_page

        (data, _, served, model, alone), shown = trained, None
        assert model
        metrics |= {"vocabulary": len(model.vocabulary), "warnings": []}
        for name, whole in (("validation", data.validation), ("test", data.test)):
            if whole:
                split = whole.subset(self.target.scored_rows(whole))
                perplexity = model.perplexity_of(model.modelled.keep(split.x), split.captions)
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
        caption_page.write_report(report, trained, metrics, *shown, (rest, _captions(served, rest)))

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        splits = [name for name in ("validation", "test") if name in metrics]
        lines = [f"{name.capitalize()}: {self.describe(metrics[name])}" for name in splits]
        if "comparison" in metrics:
            lines.append(caption_scores.verdict(metrics["comparison"]))
        return lines or [self.no_estimate]

    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        images: Sequence[int],
        predicting: Predicting,
        reporter: Reporter,
    ) -> dict[str, Any]:
        seen: list[np.ndarray] = []
        if isinstance(predictor, ModelPredictor):
            predictor.seen = seen
        found = [(said.caption or "", catalogue.captions_of(i)) for said, i in predicting()]
        captions, references = zip(*found, strict=True)
        scored: dict[str, Any] = caption_scores.score(captions, references, meteor=True)
        scored["perplexity"] = None
        if scored["meteor"] is None:
            reporter.say(caption_scores.NO_METEOR)
        try:
            if not isinstance(predictor, ModelPredictor):
                raise InputError("It needs the .keras file.")
            model = cast("CaptioningVAE", predictor.model)
            scored["perplexity"] = model.perplexity_of(np.concatenate(seen), references)
        except InputError as error:
            reporter.say(f"There is no perplexity. {error}")
        scored["warnings"] = caption_scores.warnings(scored)
        for warning in scored["warnings"]:
            reporter.warn(warning)
        return scored

    def describe(self, found: dict[str, Any]) -> str:
        return caption_scores.describe(found)
