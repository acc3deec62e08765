"""Spreading labels to the unlabeled images, where those of a class lie close together.

Two views correct each other in turns: each image's nearest neighbours vote on its class, and then
a Gaussian is fitted to each class.
"""

from typing import NamedTuple

import numpy as np
import scipy

from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.learning.ridge import Linear
from keras_dgdn.tracing import numpy_ops

# Neighbours are sought among this many images, so that time grows in step with the rest.
_CANDIDATES = 20_000
_DIMENSIONS = 128


class Voting(NamedTuple):
    """How labels spread.

    Attributes:
        rounds: How often the neighbours vote and the Gaussians are fitted.
        steps: Over how many links a vote travels.
        own: The share of an image's own guess in each step's vote.
        shrinkage: How far the Gaussians' covariance is drawn toward a sphere.
        sharpness: With this, an image's own guess is a softmax of its scores, whose spread it sets.
            An image between two classes then follows its neighbours.
    """

    rounds: int
    steps: int
    own: float
    shrinkage: float
    sharpness: float | None = None


class Refining(NamedTuple):
    """How the unlabeled images refine a linear classifier.

    Attributes:
        neighbours: How many of an image's nearest others vote on it.
        evening: Each main direction is divided by its length to this power, so that the longest do
            not rule alone.
    """

    neighbours: int
    evening: float
    voting: Voting


CLOSE = Refining(5, 0.8, Voting(rounds=8, steps=5, own=0.2, shrinkage=0.4, sharpness=4.0))
# This suits classes that form no clusters, as defects do, or any class in plain pixels.
BROAD = Refining(10, 0.5, CLOSE.voting._replace(sharpness=None))


def suited_to(good: int | None) -> Refining:
    """Give the way to refine a classifier that has this class of good images, or none."""
    return CLOSE if good is None else BROAD


def one_hot(y: np.ndarray) -> np.ndarray:
    """Give a row for each label, with 1 for its class. That of an unlabeled image is all 0."""
    return (y[:, None] == np.arange(y.max() + 1)).astype("float32")


def unit(points: np.ndarray) -> np.ndarray:
    """Scale each point to a length of one."""
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)


def nearest(unit: np.ndarray, count: int) -> np.ndarray:
    """Find, for each vector of length one, the `count` others at the smallest angle."""
    candidates, found = sample(np.arange(len(unit)), _CANDIDATES), []
    among = unit[candidates].T
    for rows in np.array_split(np.arange(len(unit)), -(-len(unit) // 512)):
        nearness = np.where(rows[:, None] == candidates, -2, unit[rows] @ among)
        found.append(candidates[np.argpartition(-nearness, count - 1, axis=1)[:, :count]])
    return np.concatenate(found)


def links(points: np.ndarray, count: int) -> "scipy.sparse.csr_array":
    """Give a matrix with a row for each point, which has 1 for each of its nearest neighbours."""
    ends = np.arange(len(points)).repeat(count), nearest(unit(points), count).ravel()
    return scipy.sparse.csr_array(
        (np.ones(len(ends[0]), "float32"), ends), shape=(len(points),) * 2
    )


def gaussians(points: np.ndarray, y: np.ndarray, shrinkage: float) -> Linear:
    """Give the classes' log-densities under one covariance, but for what all of them share."""
    members = one_hot(y)
    means = members.T @ points / members.sum(axis=0)[:, None]
    rest = points - means[y]
    covariance = (1 - shrinkage) * rest.T @ rest / len(rest)
    covariance += np.eye(len(covariance)) * (shrinkage * np.square(rest).mean() + 1e-9)
    kernel = np.linalg.solve(covariance, means.T).astype("float32")
    return kernel, -np.sum(means.T * kernel, axis=0) / 2


def spread(
    points: np.ndarray,
    linked: "scipy.sparse.csr_array",
    y: np.ndarray,
    scores: np.ndarray,
    voting: Voting,
) -> tuple[np.ndarray, Linear]:
    """Give each class's share of each point's last vote, and the last Gaussians.

    `y` has every class from 0 up, and -1 for a point whose first guess is its highest score.
    """
    given, walk = y != UNLABELED, scipy.sparse.diags_array(1 / linked.sum(axis=1)) @ linked
    for _ in range(voting.rounds):
        votes = own = one_hot(np.where(given, y, scores.argmax(axis=1)))
        if voting.sharpness:
            logits = scores * voting.sharpness / (np.sqrt(scores.var(axis=1).mean()) + 1e-9)
            votes = own = np.where(given[:, None], own, numpy_ops.softmax(logits))
        for _ in range(voting.steps):
            votes = voting.own * own + (1 - voting.own) * (walk @ votes)
        kernel, bias = gaussians(points, np.where(given, y, votes.argmax(axis=1)), voting.shrinkage)
        scores = points @ kernel + bias
    return votes, (kernel, bias)


def refine(x: np.ndarray, y: np.ndarray, scores: np.ndarray, how: Refining) -> Linear:
    """Give a classifier of centred features, from the labels and from first scores for the rest."""
    from sklearn.utils.extmath import randomized_svd

    classes = scores.shape[1]
    size = min(max(_DIMENSIONS, 3 * classes), *x.shape, 1024)
    _, lengths, axes = randomized_svd(x, size, n_iter=2, random_state=0)
    projection = axes.T / (lengths + 1e-4 * lengths[0] + 1e-12) ** how.evening
    points = x @ projection
    linked = links(points, min(how.neighbours, max(3, len(x) // (4 * classes)), len(x) - 1))
    kernel, bias = spread(points, linked + linked.T, y, scores, how.voting)[1]
    return projection @ kernel, bias
