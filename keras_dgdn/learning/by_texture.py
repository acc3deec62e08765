"""More labels for a model from scratch, where statistics of texture leave little doubt."""

from typing import Any

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.features import textures
from keras_dgdn.learning import spreading

_VOTING = spreading.Voting(rounds=5, steps=1, own=0.4 / 1.4, shrinkage=0.2)
# The few given labels say little about the covariance, so the first one is nearly a sphere.
_FIRST_SHRINKAGE = 0.8
# The share of the votes that a label needs. The other images stay unlabeled.
_SURE = 0.6
# Textures are trusted if they make at most this share of the mistakes of a guess. That holds up to
# `_FEW` labels a class. With more, a network learns more by itself, and the share shrinks.
_TEXTURE_MISTAKES, _FEW = 0.3, 10
# Labels spread by texture to at most this many images, and they are tried first on fewer.
_TEXTURE_IMAGES, _TRIAL_IMAGES, _FOLDS = 20_000, 2000, 3


def _evened(group: np.ndarray) -> np.ndarray:
    """Statistics with a total variance of one, half freed of what they have in common."""
    group = group - group.mean(axis=0)
    group /= group.std(axis=0) + 0.05 * group.std() + 1e-9
    variances, axes = np.linalg.eigh(group.T @ group / len(group))
    group = group @ axes * (variances.clip(0) + 0.1 * variances.mean() + 1e-9) ** -0.25
    return (group / (np.sqrt(np.square(group).sum(axis=1).mean()) + 1e-9)).astype("float32")


def _points(images: Any, rows: np.ndarray, scale: Preprocessing, describe: Any) -> np.ndarray:
    size = max(1, 2**19 // int(np.prod(scale.image_shape)))
    batches = (images[rows[i : i + size]] for i in range(0, len(rows), size))
    groups = zip(*map(describe, map(scale.to_unit, batches)), strict=True)
    pairs = zip(groups, textures.WEIGHTS, strict=False)
    parts = [weight * _evened(np.concatenate(group)) for group, weight in pairs]
    return spreading.unit(np.hstack(parts))


def _votes(points: np.ndarray, linked: Any, y: np.ndarray) -> np.ndarray:
    """Each class's share of each point's votes. `y` has every class from 0 up, or -1."""
    given = y != UNLABELED
    kernel, bias = spreading.gaussians(points[given], y[given], _FIRST_SHRINKAGE)
    return spreading.spread(points, linked, y, points @ kernel + bias, _VOTING)[0]


def spread_by_texture(
    images: Any, scale: Preprocessing, y: np.ndarray, neighbours: int, folds: Folds
) -> np.ndarray:
    """Give `y` more labels, if texture tells the classes apart, and does so better than layout.

    Where the layout does better, as in digits, a network learns more from the unlabeled images
    than these labels could teach it.
    """
    labeled, others = np.flatnonzero(y != UNLABELED), np.flatnonzero(y == UNLABELED)
    classes = np.unique(y[labeled])
    numbers = np.where(y == UNLABELED, y, np.searchsorted(classes, y))

    def voters(rows: np.ndarray) -> int:
        """A class of a few images would be outvoted by too many neighbours."""
        return min(neighbours, len(rows) // (10 * len(classes)))

    rows = np.append(labeled, sample(others, _TRIAL_IMAGES))
    if not (len(others) and voters(rows)) or len(classes) < 2 or len(labeled) > _TRIAL_IMAGES:
        return y

    def mistakes(describe: Any) -> float:
        points, wrong = _points(images, rows, scale, describe), list[bool]()
        linked = spreading.links(points, voters(rows))
        for fold in folds.subset(rows).scoring_all().of_labels(_FOLDS)[0]:
            shown = numbers[rows]
            shown[fold.hidden] = UNLABELED
            found = _votes(points, linked, shown).argmax(axis=1)
            wrong.extend((found != numbers[rows])[fold.scored])
        return float(np.mean(wrong)) if wrong else 1.0

    few = min(1, _FEW * len(classes) / len(labeled))
    allowed = _TEXTURE_MISTAKES * (1 - 1 / len(classes)) * few**0.5
    if (made := mistakes(textures.statistics)) > allowed or made >= mistakes(textures.layout):
        return y
    rows, wider = np.append(labeled, sample(others, _TEXTURE_IMAGES)), y.copy()
    points = _points(images, rows, scale, textures.statistics)
    votes = _votes(points, spreading.links(points, voters(rows)), numbers[rows])
    wider[rows] = np.where(votes.max(axis=1) >= _SURE, classes[votes.argmax(axis=1)], UNLABELED)
    return np.where(y == UNLABELED, wider, y)
