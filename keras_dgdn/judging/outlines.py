"""Scoring outlines against masks, and judging a model by hiding its masks in turn."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from keras_dgdn.data.folds import Folds
from keras_dgdn.features.depths import DepthMaps
from keras_dgdn.judging import resampling
from keras_dgdn.learning import outlines, strokes

FOLDS = 5
# For the F1 score, a pixel is matched by one of its class that is at most 2 pixels away.
_NEAR = np.hypot(*np.mgrid[-2:3, -2:3]) <= 2
_POOR, _WHOLE = 0.5, 0.8


def counted(given: np.ndarray, truth: np.ndarray, classes: int) -> np.ndarray:
    """Give a row of counts for each class but 0. Only the pixels that the `truth` knows count.

    They are the pixels given, those that are true, those that are both, and those of the first two
    kinds that are near one of the other.
    """
    found = []
    for number in range(1, classes):
        ours, theirs = (given == number) & (truth >= 0), truth == number
        near = (
            a & ndimage.binary_dilation(b, _NEAR) if a.any() else a
            for a, b in ((ours, theirs), (theirs, ours))
        )
        found.append([each.sum() for each in (ours, theirs, ours & theirs, *near)])
    return np.array(found)


def _overlaps(counts: np.ndarray) -> np.ndarray:
    given, true, both = counts.sum(axis=0).T[:3]
    return both / np.maximum(given + true - both, 1)


def mean_overlap(counts: np.ndarray) -> float:
    """Give the mean IoU of the classes that these images have or are given."""
    present = counts[..., :2].sum(axis=(0, 2)) > 0
    return float(_overlaps(counts)[present].mean()) if present.any() else 1.0


def score(
    pairs: Iterable[tuple[Any, np.ndarray]], units: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    """Score each image's outline against its mask. Areas need masks that are nearly whole."""
    each_image = (
        (counted(given, truth, len(names)), np.mean(truth >= 0) >= _WHOLE) for given, truth in pairs
    )
    counts, whole = map(np.array, zip(*each_image, strict=True))
    classes: list[dict[str, Any]] = []
    for name, own, overlap in zip(names[1:], counts.swapaxes(0, 1), _overlaps(counts), strict=True):
        given, true, _, matched, met = own.sum(axis=0).tolist()
        precision, recall = matched / max(given, 1), met / max(true, 1)
        areas = own[whole & (own[:, 1] > 0)]
        found = {"name": name, "images": int(np.count_nonzero(own[:, 1])), "iou": float(overlap)}
        found["f1"] = 2 * precision * recall / (precision + recall or 1)
        found["area_error"] = (
            float(np.abs(areas[:, 0] / areas[:, 1] - 1).mean()) if len(areas) else None
        )
        classes += [found] * bool(given or true)
    span = resampling.interval(lambda rows: mean_overlap(counts[rows]), units)
    warnings = [
        f"The outlines of the class {each['name']!r} miss by far. Give more masks that show it, "
        "or a larger --size if it is only a few pixels wide."
        for each in classes
        if max(each["iou"], each["f1"]) < _POOR
    ]
    if not whole.all():
        warnings.append(
            "Only the marked pixels were scored. Strokes seldom reach an edge, so the scores "
            "flatter the model."
        )
    found = {"images": len(counts), "mean_iou": mean_overlap(counts), "classes": classes}
    return found | {"interval": span and np.clip(span, 0, 1).tolist(), "warnings": warnings}


def describe(found: dict[str, Any]) -> str:
    """Put the result of `score` in words."""
    span = found["interval"] and " (95% interval {:.2f} to {:.2f})".format(*found["interval"])
    lines = [f"a mean IoU of {found['mean_iou']:.3f}{span or ''} on {found['images']:,} masks."]
    for each in found["classes"]:
        area = (
            ""
            if each["area_error"] is None
            else f", and its area is off by {each['area_error']:.1%}"
        )
        lines.append(
            f"  Class {each['name']}: IoU {each['iou']:.3f}, "
            f"F1 within 2 pixels {each['f1']:.3f}{area}."
        )
    return "\n".join(lines)


class Hidden(NamedTuple):
    """The rows whose masks were hidden, each one's outline and group, and how they were hidden."""

    rows: np.ndarray
    outlines: list[np.ndarray]
    units: np.ndarray
    method: str


def cross_validate(
    backbone: DepthMaps, examples: Sequence[outlines.Example], folds: Folds, seed: int
) -> Hidden | None:
    """Outline each image by a model that saw no mask of its group. One mask alone gives None."""
    (dealt, method), found = folds.of_labels(FOLDS), dict[int, np.ndarray]()
    for fold in dealt:
        rest = np.delete(np.arange(len(examples)), fold.hidden).tolist()
        if not any(examples[row].counts.any() for row in rest):
            continue
        model = strokes.fit(backbone, [examples[row] for row in rest], folds.units[rest], seed)
        for row in fold.scored:
            found[row] = model.mask(backbone, examples[row].features)
    rows = np.array(list(found), int)
    return Hidden(rows, list(found.values()), folds.units[rows], method) if found else None
