"""Spreading labels to unlabeled images whose backbone features leave little doubt.

A pretrained network already puts the images of a class close together. Two views of that correct
each other here: a Gaussian for each class, and each image's nearest neighbours.
"""

from typing import Any

import numpy as np

from keras_dgdn.data.images import UNLABELED, sample

_ROUNDS, _SHRINKAGE = 5, 0.2
# An image's own guess counts this much, beside 1 for the guesses of its neighbours.
_OWN = 0.4
# The share of the votes that a label needs. The other images stay unlabeled.
_SURE = 0.6
# Labels spread only if this share of the given ones is found again.
_TRUSTED = 0.85
# Neighbours are sought among this many images, so that time grows in step with the rest.
_CANDIDATES = 20_000


def _neighbours(unit: np.ndarray, count: int) -> np.ndarray:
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


def _finds_hidden_labels(points: np.ndarray, near: np.ndarray, y: np.ndarray) -> bool:
    """Whether spreading is mostly right about the given labels, with a third hidden at a time."""
    rows = [np.flatnonzero(y == number) for number in range(y.max() + 1)]
    right: list[bool] = []
    for part in range(3):
        hidden = np.concatenate([own[part::3][: len(own) - 1] for own in rows])
        shown = y.copy()
        shown[hidden] = UNLABELED
        labels, shares = _spread(points, near, shown)
        right.extend((labels == y)[hidden][shares[hidden] >= _SURE])
    return bool(right and np.mean(right) >= _TRUSTED)


def spread_labels(features: Any, channels: int, y: np.ndarray, neighbours: int) -> np.ndarray:
    """`y` with more labels, if they can be trusted. The first `channels` features are used."""
    given = y != UNLABELED
    present, numbers = np.unique(y[given], return_inverse=True)
    # A class of a few images would be outvoted by its neighbours.
    count = min(neighbours, len(y) // (10 * len(present)))
    if given.all() or count < 1:
        return y
    own = np.full(len(y), UNLABELED)
    own[given] = numbers
    starts = range(0, len(y), 256)
    points = np.concatenate([features[i : i + 256][:, :channels].copy() for i in starts])
    # The mean of all the images would lie inside the largest class, and scatter its directions.
    centre = np.mean([points[own == n].mean(axis=0) for n in range(len(present))], axis=0)
    points = (points - centre) / (points.std(axis=0) + 1e-6)
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
    near = _neighbours(points, count)
    if not _finds_hidden_labels(points, near, own):
        return y
    labels, shares = _spread(points, near, own)
    return np.where(shares >= _SURE, present[labels], UNLABELED).astype(y.dtype)
