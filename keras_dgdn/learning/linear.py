"""A linear classifier from a few labels, on features that come in several parts.

The labels first decide how much each part counts, as the weights of a Gaussian process's kernels
that make them most likely. Ridge regression gives a first classifier. Unlabeled images then refine
it: their guessed classes are smoothed over neighbours, and a Gaussian is fitted to each class.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize, sparse
from sklearn.utils.extmath import randomized_svd

from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.learning.spreading import nearest

Linear = tuple[np.ndarray, np.ndarray]  # A kernel and a bias

# What each part is expected to count for before any label is seen: the stages' summaries from the
# last one down, then the two poolings and the surprise, and then the noise in the labels.
_STAGES, _POOLED, _NOISE = (1.0, 0.15, 0.1, 0.05), (0.25, 0.1, 0.2), 0.2
_DOUBT = 1.0  # The deviation of each weight's logarithm from that of the expected one.
MOST_LABELED, MOST_UNLABELED, _MOST_WEIGHED = 20_000, 5000, 400
_ROUNDS, _NEIGHBOURS, _OWN_GUESS, _SHRINKAGE, _DIMENSIONS = 8, 10, 0.2, 0.4, 128
# The refined classifier's share of the final one, where nearly every image is unlabeled.
_MIX = 0.9


def ridge(
    x: np.ndarray, y: np.ndarray, penalty: float, weights: np.ndarray | None = None
) -> Linear:
    """Weighted ridge regression, whose bias is free."""
    weights = np.ones(len(x), x.dtype) if weights is None else weights.astype(x.dtype)
    means = [weights @ each / weights.sum() for each in (x, y)]
    x, y = (np.sqrt(weights)[:, None] * (a - mean) for a, mean in zip((x, y), means, strict=True))
    wide = len(x) < x.shape[1]
    gram = (x @ x.T if wide else x.T @ x).astype("float64")
    gram[np.diag_indices_from(gram)] += penalty + 1e-6 * gram.trace() / len(gram)
    solved = np.linalg.solve(gram, y if wide else x.T @ y).astype(x.dtype)
    kernel = x.T @ solved if wide else solved
    return kernel, means[1] - means[0] @ kernel


def _one_hot(y: np.ndarray, classes: int) -> np.ndarray:
    return (y[:, None] == np.arange(classes)).astype("float32")


def _some_of_each(y: np.ndarray, most: int, least: int = 1) -> np.ndarray:
    """At most about `most` labeled rows. The largest classes are thinned, down to `least` each."""
    rows = [np.flatnonzero(y == number) for number in range(y.max() + 1)]
    counts = np.array(list(map(len, rows)))
    each = max((n for n in range(1, most + 1) if counts.clip(0, n).sum() <= most), default=1)
    chosen = np.concatenate([sample(own, max(each, least)) for own in rows])
    return chosen[: max(most, len(rows))] if least == 1 else chosen[:most]


def likeliest_weights(
    parts: list[np.ndarray], targets: np.ndarray, free: int, expected: np.ndarray
) -> np.ndarray:
    """The weight of each part's kernel, and last of the noise, by the labels' evidence."""
    targets = targets.astype("float64") - targets.mean(axis=0, dtype="float64")
    if not targets.any():
        return expected
    targets /= np.sqrt(np.square(targets).sum(axis=1).mean())
    kernels = np.stack([*(part @ part.T for part in parts), np.eye(len(targets))])
    start = np.log(expected)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        factor = linalg.cho_factor(np.tensordot(np.exp(logs), kernels, 1) + 1)
        inverse = linalg.cho_solve(factor, np.eye(len(targets)))
        solved, gap = inverse @ targets, (logs - start) / _DOUBT
        misfit = np.sum(solved * targets) / 2 + np.log(np.diag(factor[0])).sum()
        slopes = np.tensordot(kernels, inverse - solved @ solved.T, 2) * np.exp(logs) / 2
        return free * misfit + gap @ gap / 2, free * slopes + gap / _DOUBT

    bounds = np.column_stack([start - 6, start + 6])
    found = optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 20})
    return np.exp(found.x)


class Clusters:
    """The images in a few dimensions, each linked to its nearest neighbours."""

    def __init__(self, x: np.ndarray, classes: int) -> None:
        size = min(max(_DIMENSIONS, 3 * classes), *x.shape, 1024)
        _, lengths, axes = randomized_svd(x, size, n_iter=2, random_state=0)
        self.projection = axes.T / np.sqrt(lengths + 1e-6 * lengths[0] + 1e-12)
        self.points = x @ self.projection
        count = min(_NEIGHBOURS, max(3, len(x) // (4 * classes)), len(x) - 1)
        near = nearest(self.points / (linalg.norm(self.points, axis=1)[:, None] + 1e-9), count)
        ends = np.arange(len(x)).repeat(count), near.ravel()
        links = sparse.csr_array((np.ones(near.size, "float32"), ends), shape=(len(x), len(x)))
        self._walk = sparse.diags_array(1 / (links + links.T).sum(axis=1)) @ (links + links.T)

    def _gaussians(self, y: np.ndarray, classes: int) -> Linear:
        """The log-densities of Gaussians with one covariance, but for what all classes share."""
        members = _one_hot(y, classes)
        means = members.T @ self.points / members.sum(axis=0)[:, None]
        rest = self.points - means[y]
        covariance = (1 - _SHRINKAGE) * rest.T @ rest / len(rest)
        covariance += np.eye(len(covariance)) * (_SHRINKAGE * np.square(rest).mean() + 1e-9)
        kernel = np.linalg.solve(covariance, means.T).astype("float32")
        return kernel, -np.sum(means.T * kernel, axis=0) / 2

    def refine(self, y: np.ndarray, scores: np.ndarray) -> Linear:
        """A classifier of the original features, from the labels and first scores for the rest."""
        given, classes = y != UNLABELED, scores.shape[1]
        for _ in range(_ROUNDS):
            votes = own = _one_hot(np.where(given, y, scores.argmax(axis=1)), classes)
            for _ in range(5):
                votes = _OWN_GUESS * own + (1 - _OWN_GUESS) * (self._walk @ votes)
            kernel, bias = self._gaussians(np.where(given, y, votes.argmax(axis=1)), classes)
            scores = self.points @ kernel + bias
        return self.projection @ kernel, bias


def _unit_spread(x: np.ndarray, linear: Linear) -> Linear:
    """The same classifier, with scores that differ by about one between an image's classes."""
    scores = x[:: max(1, len(x) // 2000)] @ linear[0] + linear[1]
    spread = np.sqrt(scores.var(axis=1).mean()) + 1e-9
    return linear[0] / spread, linear[1] / spread


def refined(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, noise: float, clusters: Clusters | None
) -> Linear:
    """Ridge regression on the labels, mixed with what any `clusters` make of its guesses."""
    given = y != UNLABELED
    first = _unit_spread(x, ridge(x[given], _one_hot(y[given], y.max() + 1), noise, weights[given]))
    if clusters is None:
        return first
    second = _unit_spread(x, clusters.refine(y, x @ first[0] + first[1]))
    share = _MIX * (1 - given.mean())
    return first[0] + share * (second[0] - first[0]), first[1] + share * (second[1] - first[1])


def expected_weights(widths: Sequence[int]) -> np.ndarray:
    """What each part of a description counts for before any label is seen, and last the noise."""
    return np.array([*_STAGES[: len(widths) - len(_POOLED)][::-1], *_POOLED, _NOISE])


def weigh_parts(
    x: np.ndarray, widths: Sequence[int], rows: np.ndarray, targets: np.ndarray, free: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Centre and scale `x` in place, by the `targets` of some rows, which vary in `free` ways.

    It returns the centre, each feature's factor, and the noise in the targets.
    """
    centre, ends = x.mean(axis=0), np.cumsum(widths)[:-1]
    x -= centre
    scale = np.concatenate([evening(part) for part in np.split(x.std(axis=0), ends)])
    parts = np.split(x[rows] * scale, ends, axis=1)
    *counting, noise = likeliest_weights(parts, targets, free, expected_weights(widths))
    scale *= np.repeat(np.sqrt(counting), widths)
    x *= scale
    return centre, scale, noise


def fit(
    features: np.ndarray,
    rows: np.ndarray,
    widths: Sequence[int],
    y: np.ndarray,
    weights: np.ndarray,
    spreading: bool,
) -> Linear:
    """The kernel and the bias of scores that differ by about one between an image's classes.

    Args:
        features: A row for each image, with the parts side by side.
        rows: The rows to learn from.
        widths: The length of each part: the stages' summaries, two poolings and the surprise.
        y: For each of `rows`, its class or -1. Every class from 0 up has a label.
        weights: For each of `rows`, how much its label counts within its class.
        spreading: Whether the unlabeled images refine the classifier.
    """
    labeled = _some_of_each(y, MOST_LABELED)
    used = np.append(labeled, sample(np.flatnonzero(y == UNLABELED), MOST_UNLABELED))
    x, y, weights = features[rows[used]], y[used], weights[used]
    weighed = _some_of_each(y, _MOST_WEIGHED, least=5)
    targets, free = _one_hot(y[weighed], y.max() + 1), len(np.unique(y[weighed])) - 1
    centre, scale, noise = weigh_parts(x, widths, weighed, targets, free)
    clusters = Clusters(x, y.max() + 1) if spreading and UNLABELED in y else None
    kernel, bias = refined(x, y, weights, noise, clusters)
    kernel = (scale[:, None] * kernel).astype("float32")
    return kernel, bias - centre @ kernel


def evening(deviations: np.ndarray) -> np.ndarray:
    """Factors that give a part's features about the same variance, and a total of one."""
    factors = 1 / (deviations + 0.05 * deviations.mean() + 1e-6)
    return factors / (linalg.norm(factors * deviations) + 1e-3)
