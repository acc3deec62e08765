"""Scoring a model of outlines, and drawing its outlines beside the masks."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from dgdn_runtime import Prediction, masks
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.images import Files, Split, sample
from keras_dgdn.data.outlines import resized
from keras_dgdn.judging import outlines
from keras_dgdn.report import figures
from keras_dgdn.report.heads import HeadPresenter
from keras_dgdn.report.presenter import Trained
from keras_dgdn.solved.heads import HeadModel

_SHOWN, _LOOKED_AT, _SIDE = 10, 40, 400
_FILL = 60  # How opaque a class's inside is, of 255


def overlay(mask: np.ndarray, size: Sequence[int]) -> Image.Image:
    """Give a clear picture of this width and height, on which each class is tinted and edged."""
    mask = resized(mask, size[::-1])
    padded = np.pad(mask, 1, "edge")
    edge = np.any(
        [
            padded[a : a + len(mask), b : b + mask.shape[1]] != mask
            for a, b in ((0, 1), (1, 0), (2, 1), (1, 2))
        ],
        axis=0,
    )
    opacity = np.where(mask > 0, np.where(edge, 255, _FILL), 0)
    return Image.fromarray(np.dstack([masks.COLOURS[mask], opacity]).astype("uint8"))


def drawn(unit: np.ndarray, mask: np.ndarray) -> Image.Image:
    """Give pixels from 0 to 1 under a mask's `overlay`, at a size that shows it well."""
    size = [max(1, round(side * _SIDE / max(unit.shape[:2]))) for side in unit.shape[1::-1]]
    below = figures.as_picture(unit).convert("RGBA").resize((size[0], size[1]))
    return Image.alpha_composite(below, overlay(mask, size)).convert("RGB")


def _card(served: Predictor, split: Split, row: int, mask: np.ndarray) -> dict[str, Any]:
    picture = drawn(served.metadata.preprocessing.to_unit(split.x[row]), mask)
    aspect = round(picture.width / picture.height, 3)
    return {
        "picture": figures.embedded(picture, "JPEG"),
        "aspect": aspect,
        "heat": None,
        "file": split.files[row],
    }


class OutlinePresenter(HeadPresenter):
    """Shows the worst outlines of images whose masks the model had not seen."""

    template = "outlines.html"

    def _page(
        self, served: Predictor, split: Split, rows: np.ndarray, given: Sequence[Any]
    ) -> dict[str, Any]:
        names, found = served.metadata.outline_names, []
        for row, mask in zip(rows, given, strict=True):
            truth = self.target.truth(split, row)
            found.append(
                (
                    outlines.mean_overlap(outlines.counted(mask, truth, len(names))[None]),
                    row,
                    mask,
                    truth,
                )
            )
        cards = [
            {
                "iou": overlap,
                "given": _card(served, split, row, mask),
                "truth": _card(served, split, row, truth),
            }
            for overlap, row, mask, truth in sorted(found, key=lambda each: each[0])[:_SHOWN]
        ]
        colours = {
            name: "#" + bytes(masks.COLOURS[number]).hex() for number, name in enumerate(names)
        }
        return {"cards": cards, "colours": colours, "looked_at": len(rows)}

    def _estimated(self, trained: Trained) -> tuple[dict[str, Any], dict[str, Any]] | None:
        model = trained.model
        assert isinstance(model, HeadModel)
        if not (held := model.held):
            return None
        train, rows = trained.data.train, model.rows[held.rows]
        pairs = zip(held.outlines, (self.target.truth(train, row) for row in rows), strict=True)
        found = outlines.score(pairs, held.units, model.names) | {"method": held.method}
        return found, self._page(trained.served, train, rows, held.outlines)

    def _scored(
        self, served: Predictor, results: Iterable[Prediction], files: Files
    ) -> dict[str, Any]:
        names, entries = served.metadata.outline_names, map(files.entry, range(len(files)))
        truths = (catalogue.masks.of(image, names) for catalogue, image in entries)
        return outlines.score(
            zip((each.mask for each in results), truths, strict=True), files.grouping().units, names
        )

    def _shown(self, served: Predictor, split: Split, rows: np.ndarray) -> dict[str, Any]:
        rows = sample(rows, _LOOKED_AT)
        return self._page(
            served, split, rows, [each.mask for each in served.stream(split.x[row] for row in rows)]
        )

    def _words(self, found: dict[str, Any]) -> str:
        return outlines.describe(found)
