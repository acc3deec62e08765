"""The end of a captioner's run: score it and report."""

from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from keras_dgdn.cli.opening import KerasPredictor
from keras_dgdn.data.images import ImageSet, Split
from keras_dgdn.report import caption_page, caption_scores

# Scores are taken on at most this many images of a split.
_SCORED = 5000


def _captions(predictor: Predictor, split: Split) -> list[str]:
    size = predictor._batch_size
    batches = (split.x[start : start + size] for start in range(0, len(split.y), size))
    return [result.caption or "" for batch in batches for result in predictor.stream(batch)]


def _perplexity(model: Any, split: Split) -> float:
    inputs = model._feature_cache().keep(split.x) if model.backbone else split.x
    return float(model.perplexity(inputs, split.captions))


def conclude(
    out: Path, data: ImageSet, model: Any, served: Predictor, alone: Any, metrics: dict[str, Any]
) -> list[str]:
    """Add the scores to `metrics`, write the report, and return the lines to print."""
    lines, shown = [], None
    metrics |= {"vocabulary": len(model.vocabulary), "warnings": []}
    for name, whole in (("validation", data.validation), ("test", data.test)):
        if whole:
            split = whole.subset(whole.labeled(_SCORED))
            perplexity = _perplexity(model, split)  # First, since it fills the feature cache.
            shown = name, split, _captions(served, split)
            metrics[name] = caption_scores.score(shown[2], split.captions)
            metrics[name]["perplexity"] = perplexity
            metrics["warnings"] = caption_scores.warnings(metrics[name])
            lines.append(f"{name.capitalize()}: {caption_scores.describe(metrics[name])}")
    if shown is None:
        split = data.train.subset(data.train.labeled(caption_page.SHOWN))
        shown = "training", split, _captions(served, split)
    elif alone:
        others = _captions(KerasPredictor(alone), shown[1])
        metrics["comparison"] = caption_scores.compare(shown[2], others, shown[1].captions)
        lines.append(caption_scores.verdict(metrics["comparison"]))
    rest = data.train.subset(np.flatnonzero(data.train.y < 0)[: caption_page.SHOWN])
    uncaptioned = rest, _captions(served, rest)
    caption_page.write_report(out / "report.html", model, metrics, *shown, uncaptioned)
    return lines or [caption_scores.NO_ESTIMATE]
