"""The end of a run without labels or captions: draw what the model learned, and report."""

from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.images import ImageSet, sample
from keras_dgdn.report import figures, pictures, rendering

_SCORED, _SHOWN = 3000, 24


def conclude(
    out: Path, data: ImageSet, model: Any, served: Predictor, alone: Any, metrics: dict[str, Any]
) -> list[str]:
    """Add to `metrics`, write the report, and return the lines to print."""
    split, scale = data.train, model.pixel_scale.get()
    rows = np.random.default_rng(0).permutation(sample(np.arange(len(split.y)), _SCORED))
    scores = np.concatenate(
        [model.novelty(split.x[part]) for part in np.split(rows, range(200, len(rows), 200))]
    )
    metrics |= {"novelty_threshold": model.novelty_threshold, "warnings": []}
    drawn = {} if model.backbone else pictures.pictures(model, split.x[rows[: pictures.LOOKED_AT]])
    unusual = [
        {
            "picture": figures.thumbnail(split.x[rows[i]], scale),
            "file": split.files[rows[i]],
            "novelty": scores[i],
        }
        for i in np.argsort(-scores, kind="stable")[:_SHOWN]
    ]
    rendering.write_page(
        out / "report.html",
        "images.html",
        model,
        metrics,
        split.x[rows[: rendering.RECONSTRUCTIONS]],
        pictures={name: figures.embedded(picture) for name, picture in drawn.items()},
        unusual=unusual,
        looked_at=len(rows),
    )
    return [f"An image is flagged as novel above a score of {model.novelty_threshold:.2f}."]
