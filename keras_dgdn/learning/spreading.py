"""Spreading labels to unlabeled images whose features leave little doubt.

A pretrained network's features, or statistics of texture, often put the images of a class close
together already. Two views of that correct each other here: a Gaussian for each class, and each
image's nearest neighbours.
"""

from typing import Any

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.features import textures

_ROUNDS, _SHRINKAGE = 5, 0.2
# An image's own guess counts this much, beside 1 for the guesses of its neighbours.
_OWN = 0.4
# The share of the votes that a label needs. The other images stay unlabeled.
_SURE = 0.6
# Labels spread only if this share of the given ones is found again.
_TRUSTED = 0.85
# Neighbours are sought among this many images, so that time grows in step with the rest.
_CANDIDATES = 20_000
# Textures are trusted if they make at most this share of the mistakes of a guess. That holds up to
# `_FEW` labels a class. With more, a network learns more by itself, and the share shrinks.
_TEXTURE_MISTAKES, _FEW = 0.3, 10
# Labels spread by texture to at most this many images, and they are tried first on fewer.
_TEXTURE_IMAGES, _TRIAL_IMAGES = 20_000, 2000


def nearest(unit: np.ndarray, count: int) -> np.ndarray:
    """For each vector of length one, the `count` others at the smallest angle."""
    candidates, found = sample(np.arange(len(unit)), _CANDIDATES), []
    among = unit[candidates].T
    for rows in np.array_split(np.arange(len(unit)), -(-len(unit) // 512)):
        nearness = np.where(rows[:, None] == candidates, -2, unit[rows] @ among)
        found.append(candidates[np.argpartition(-nearness, count - 1, axis=1)[:, :count]])
    return np.concatenate(found)


def _guesses(points: np.ndarray, y: np.ndarray, classes: int, shrinkage: float) -> np.ndarray:
    """Each point's likeliest class, for Gaussians with one covariance and no preferred class."""
    known, y = points[y >= 0], y[y >= 0]
    means = np.stack([known[y == number].mean(axis=0) for number in range(classes)])
    spread = known - means[y]
    covariance = (1 - shrinkage) * (spread.T @ spread) / len(known)
    covariance += np.eye(len(covariance)) * shrinkage * (np.square(spread).mean() + 1e-9)
    weights = np.linalg.solve(covariance, means.T).astype("float32")
    return (points @ weights - 0.5 * np.sum(means.T * weights, axis=0)).argmax(axis=1)


def _spread(points: np.ndarray, near: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's class and its share of the votes. `y` has every class from 0 up, or -1."""
    given, labels, count = y != UNLABELED, y, near.shape[1]
    weights = np.array([_OWN, *[1 / count] * count]) / (1 + _OWN)
    for turn in range(_ROUNDS):
        # The few given labels say little about the covariance.
        guesses = _guesses(points, labels, y.max() + 1, _SHRINKAGE if turn else 0.8)
        guesses = np.where(given, y, guesses)
        voters = np.column_stack([guesses, guesses[near]])
        shares = (voters[:, :, None] == voters[:, None]) @ weights
        labels = np.where(given, y, voters[np.arange(len(y)), shares.argmax(axis=1)])
    return labels, np.where(given, 1, shares.max(axis=1))


class _Problem:
    """Labels that are numbered from 0 without gaps, and how many neighbours may vote."""

    def __init__(self, y: np.ndarray, neighbours: int) -> None:
        given = y != UNLABELED
        self.present, numbers = np.unique(y[given], return_inverse=True)
        # A class of a few images would be outvoted by its neighbours.
        self.count = 0 if given.all() else min(neighbours, len(y) // (10 * len(self.present)))
        self.y = np.full(len(y), UNLABELED)
        self.y[given] = numbers

    def found_again(self, points: np.ndarray, near: np.ndarray, sure: float) -> float:
        """The share of the given labels that spreading finds, with a third hidden at a time."""
        rows = [np.flatnonzero(self.y == number) for number in range(len(self.present))]
        right: list[bool] = []
        for part in range(3):
            hidden = np.concatenate([own[part::3][: len(own) - 1] for own in rows])
            shown = self.y.copy()
            shown[hidden] = UNLABELED
            labels, shares = _spread(points, near, shown)
            right.extend((labels == self.y)[hidden][shares[hidden] >= sure])
        return float(np.mean(right)) if right else 0.0

    def spread(self, points: np.ndarray, near: np.ndarray) -> np.ndarray:
        """The original class numbers, with -1 where the neighbours do not agree."""
        labels, shares = _spread(points, near, self.y)
        return np.where(shares >= _SURE, self.present[labels], UNLABELED)


def _unit(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)


def spread_labels(features: Any, channels: int, y: np.ndarray, neighbours: int) -> np.ndarray:
    """`y` with more labels, if they can be trusted. The first `channels` features are used."""
    if not (problem := _Problem(y, neighbours)).count:
        return y
    starts = range(0, len(y), 256)
    points = np.concatenate([features[i : i + 256][:, :channels].copy() for i in starts])
    # The mean of all the images would lie inside the largest class, and scatter its directions.
    means = [points[problem.y == n].mean(axis=0) for n in range(len(problem.present))]
    points = _unit((points - np.mean(means, axis=0)) / (points.std(axis=0) + 1e-6))
    near = nearest(points, problem.count)
    if problem.found_again(points, near, _SURE) < _TRUSTED:
        return y
    return problem.spread(points, near).astype(y.dtype)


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
    units = map(scale.to_unit, batches)
    groups = zip(*map(describe, units), strict=True)
    pairs = zip(groups, textures.WEIGHTS, strict=False)
    return _unit(np.hstack([weight * _evened(np.concatenate(group)) for group, weight in pairs]))


def spread_by_texture(
    images: Any, scale: Preprocessing, y: np.ndarray, neighbours: int
) -> np.ndarray:
    """`y` with more labels, if texture tells the classes apart, and does so better than layout.

    Where the layout does better, as in digits, a network learns more from the unlabeled images
    than these labels could teach it.
    """
    labeled, others = np.flatnonzero(y != UNLABELED), np.flatnonzero(y == UNLABELED)
    rows = np.append(labeled, sample(others, _TRIAL_IMAGES))
    trial = _Problem(y[rows], neighbours)
    classes = len(trial.present)
    if not trial.count or classes < 2 or len(labeled) > _TRIAL_IMAGES:
        return y

    def mistakes(describe: Any) -> float:
        points = _points(images, rows, scale, describe)
        return 1 - trial.found_again(points, nearest(points, trial.count), 0)

    allowed = _TEXTURE_MISTAKES * (1 - 1 / classes) * min(1, _FEW * classes / len(labeled)) ** 0.5
    if (made := mistakes(textures.statistics)) > allowed or made >= mistakes(textures.layout):
        return y
    rows, wider = np.append(labeled, sample(others, _TEXTURE_IMAGES)), y.copy()
    problem, points = (
        _Problem(y[rows], neighbours),
        _points(images, rows, scale, textures.statistics),
    )
    wider[rows] = problem.spread(points, nearest(points, problem.count))
    return wider
