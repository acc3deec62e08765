"""Features that come in several parts, of which the labels decide how much each counts.

The parts' weights are those of a Gaussian process's kernels that make the labels most likely.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

# What each part of a description is expected to count for: the stages' summaries from the last one
# down, then the two poolings and the surprise, and then the noise in the labels.
_STAGES, _POOLED, _NOISE = (1.0, 0.15, 0.1, 0.05), (0.25, 0.1, 0.2), 0.2
_DOUBT = 1.0  # The deviation of each weight's logarithm from that of the expected one.


def evening(deviations: np.ndarray) -> np.ndarray:
    """Give factors that leave a part's features about the same variance, and a total of one."""
    factors = 1 / (deviations + 0.05 * deviations.mean() + 1e-6)
    return factors / (np.linalg.norm(factors * deviations) + 1e-3)


def _likeliest_weights(
    parts: list[np.ndarray], targets: np.ndarray, free: int, expected: np.ndarray
) -> np.ndarray:
    """The weight of each part's kernel, and last of the noise, by the labels' evidence."""
    targets = targets.astype("float64") - targets.mean(axis=0, dtype="float64")
    if not targets.any():
        return expected
    targets /= np.sqrt(np.square(targets).sum(axis=1).mean())
    exact = (part.astype("float64") for part in parts)  # Rounding must stay below the least noise.
    kernels = np.stack([*(part @ part.T for part in exact), np.eye(len(targets))])
    start = np.log(expected)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        factor = scipy.linalg.cho_factor(np.tensordot(np.exp(logs), kernels, 1) + 1)
        inverse = scipy.linalg.cho_solve(factor, np.eye(len(targets)))
        solved, gap = inverse @ targets, (logs - start) / _DOUBT
        misfit = np.sum(solved * targets) / 2 + np.log(np.diag(factor[0])).sum()
        slopes = np.tensordot(kernels, inverse - solved @ solved.T, 2) * np.exp(logs) / 2
        return free * misfit + gap @ gap / 2, free * slopes + gap / _DOUBT

    bounds = np.column_stack([start - 6, start + 6])
    found = scipy.optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 20})
    return np.exp(found.x)


class Parts(NamedTuple):
    """A row of features for each image, with the parts side by side.

    Attributes:
        widths: The length of each part.
        expected: What each part should count for before any label is seen, and last the noise.
        even: Whether each part has been given a variance of one already.
    """

    rows: np.ndarray
    widths: Sequence[int]
    expected: Sequence[float]
    even: bool = False

    @classmethod
    def of(cls, parts: Sequence[np.ndarray], expected: Sequence[float]) -> "Parts":
        """Join parts that each have a row for every image."""
        return cls(np.hstack(parts, dtype="float32"), [part.shape[1] for part in parts], expected)

    @classmethod
    def described(cls, descriptions: np.ndarray, widths: Sequence[int]) -> "Parts":
        """Take the descriptions that a backbone's density gave, whose parts have these widths."""
        stages = _STAGES[: len(widths) - len(_POOLED)][::-1]
        return cls(descriptions, widths, [*stages, *_POOLED, _NOISE])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut rows like these into their parts."""
        return np.split(values, np.cumsum(self.widths)[:-1], axis=-1)

    def weighed(
        self, rows: np.ndarray, judges: np.ndarray, targets: np.ndarray, free: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Centre and scale some rows, by the targets of those at the places `judges` among them.

        The targets vary in `free` ways. The result has the scaled rows, their centre, each
        feature's factor, and the noise in the targets.
        """
        x = self.rows[rows]
        x -= (centre := x.mean(axis=0))
        scale = np.ones_like(centre)
        if not self.even:
            deviations = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
            scale = np.concatenate([evening(part) for part in self.split(deviations)])
        parts, expected = self.split(x[judges] * scale), np.array(self.expected)
        *counting, noise = _likeliest_weights(parts, targets, free, expected)
        scale *= np.repeat(np.sqrt(counting), self.widths)
        x *= scale
        return x, centre, scale, noise
