"""Cross-validation for a classifier that learns by gradient steps: a new model for each fold."""

import dataclasses
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data import pixels, tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import Grouping, ImageSet, Split
from keras_dgdn.judging import folds
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.runs.request import Request

FOLDS = 3
# With more labels than this, a fifth of them is enough to set thresholds by.
_FEW_LABELS = 1000
# A model of so few pixels in all takes about a minute, so three more are trained without asking.
_QUICK_PIXELS = 1000 * 32 * 32


def wanted(catalogue: Catalogue, request: Request) -> bool:
    """Whether a classifier is judged by cross-validation, so that no label need be held out."""
    split = catalogue.one("SELECT count(*) FROM images WHERE split = 'val' AND class >= 0")
    if split or request.validation:
        if request.cross_validate:
            raise InputError("Expected no --cross-validate, since there is a validation split.")
        return False
    if request.cross_validate is not None:
        return request.cross_validate
    query = "SELECT count(*), sum(class >= 0) FROM images WHERE split = 'train'"
    images, labels = catalogue.db.execute(query).fetchone()
    if request.compare and not catalogue.one("SELECT count(*) FROM images WHERE split = 'test'"):
        return False  # The two models are compared on the same held-out images.
    if request.solved or (request.promises.need_labels and (labels or 0) <= _FEW_LABELS):
        return True
    side = max(pixels.typical_shape(catalogue)[:2])
    quick = side <= 32 and images * side**2 <= _QUICK_PIXELS and not request.size
    return quick and (request.steps, request.minutes, request.validation) == (None,) * 3


def grouping_of(split: Split, learned: Container[str]) -> Grouping:
    """A label that the starting weights have `learned` cannot be hidden from them."""
    units, fair = split.files.grouping()
    return Grouping(units, fair & [name not in learned for name in split.files])


def in_chunks(function: Callable[[Any], np.ndarray], split: Split, rows: np.ndarray) -> np.ndarray:
    """`function` of these rows' pixels, of which only a few are in memory at a time."""
    return np.concatenate([function(split.x[rows[i : i + 200]]) for i in range(0, len(rows), 200)])


def cross_validate(
    model: Any, data: ImageSet, grouping: Grouping, trained: Callable[[ImageSet, int], Any]
) -> None:
    """Calibrate `model` on answers for hidden labels. `trained` gives a numbered fold's model."""
    train, logits = data.train, []
    dealt, method = folds.deal(tags.strata(train.labels), grouping, FOLDS)
    for turn, fold in enumerate(dealt):
        rest = train.subset(np.delete(np.arange(len(train.y)), fold.hidden))
        other = trained(dataclasses.replace(data, train=rest), turn)
        logits.append(in_chunks(other.logits, train, fold.scored))
    if dealt:
        rows = np.concatenate([fold.scored for fold in dealt])
        found = np.concatenate(logits), train.labels[rows], grouping.units[rows], rows, method
        model.calibrate_on(HeldOut(*found))
