"""A captioner's `report.html`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_dgdn.data.images import Split, sample
from keras_dgdn.judging import caption_scores
from keras_dgdn.report import figures, rendering
from keras_dgdn.report.presenter import Trained

SHOWN, _WORST, _REFERENCES = 24, 8, 5


def write_report(
    path: Path,
    trained: Trained,
    metrics: dict[str, Any],
    part: str,
    split: Split,
    captions: Sequence[str],
    uncaptioned: tuple[Split, Sequence[str]],
) -> None:
    """`captions` are the model's for `split`, which is of the `part` of the data so named."""

    def cards(images: Split, texts: Sequence[str], rows: Any) -> list[dict[str, Any]]:
        return [
            {
                "picture": figures.thumbnail(images.x[row], trained.data.preprocessing),
                "file": images.files[row],
                "caption": texts[row],
                "references": images.captions[row][:_REFERENCES],
            }
            for row in rows
        ]

    rows, worst = np.arange(len(captions)), []
    if part != "training" and len(rows) > SHOWN:
        cider = caption_scores.each_cider(captions, split.captions)
        worst = cards(split, captions, np.argsort(cider, kind="stable")[:_WORST])
    rendering.write_page(
        path,
        "captions.html",
        metrics,
        pairs=rendering.redrawn(trained.drawing, split.x[sample(rows, rendering.RECONSTRUCTIONS)]),
        part=part,
        names=caption_scores.NAMES,
        no_estimate=caption_scores.NO_ESTIMATE,
        verdict=metrics.get("comparison") and caption_scores.verdict(metrics["comparison"]),
        examples=cards(split, captions, sample(rows, SHOWN)),
        worst=worst,
        uncaptioned=cards(*uncaptioned, range(len(uncaptioned[1]))),
    )
