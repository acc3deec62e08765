"""The Bayesian SVM through equation 9's latent variables λ (Polson and Scott, 2011).

Given λ, each label is a Gaussian observation of its decision value, with the mean y (1 + λ) and the
precision γ / λ. So both the code and the coefficients β stay Gaussian.
"""

from typing import NamedTuple

import numpy as np

# A decision value may lie just on its margin, where 1 / λ has no mean.
_LEAST_GAP = 1e-3


class Pull(NamedTuple):
    """What the labels say about some images' codes.

    Attributes:
        kernel: β without its bias, (code size, classes).
        weights: The precision of each image's decision value for each class, or 0 without a label.
        goals: The means of those values, less the bias.
    """

    kernel: np.ndarray
    weights: np.ndarray
    goals: np.ndarray

    def curvature(self, codes: np.ndarray) -> np.ndarray:
        """The product with what the labels add to each code's precision."""
        return (codes @ self.kernel * self.weights) @ self.kernel.T

    def target(self, noise: np.ndarray) -> np.ndarray:
        """What they add to its linear term, with standard normal `noise` on each goal."""
        return (self.weights * self.goals + np.sqrt(self.weights) * noise) @ self.kernel.T

    def inverse(self, codes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The product with what becomes of a `covariance` under the labels, by Woodbury's rule."""
        reach, roots = covariance @ self.kernel, np.sqrt(self.weights)
        inner = roots[:, :, None] * (self.kernel.T @ reach) * roots[:, None] + np.eye(
            roots.shape[1]
        )
        solved = np.linalg.solve(inner, (codes @ reach * roots)[..., None])[..., 0]
        return codes @ covariance - (solved * roots).astype(codes.dtype) @ reach.T


class Margins:
    """One-against-all SVMs, with a standard normal prior on β.

    Args:
        signs: (images, classes), with y as 1 or -1, and 0 where it is unknown.
        beta: (code size + 1, classes). The last row is the bias.
        gamma: The paper's γ.
    """

    def __init__(self, signs: np.ndarray, beta: np.ndarray, gamma: float) -> None:
        self.signs, self.beta, self.gamma = signs, beta, gamma
        self.inverse_scales = np.ones(signs.shape)

    def update_scales(self, codes: np.ndarray, random: np.random.Generator | None) -> None:
        """Draw each 1 / λ, which is inverse Gaussian. Without `random`, take its mean."""
        gaps = np.abs(1 - self.signs * (codes @ self.beta[:-1] + self.beta[-1]))
        means = 1 / gaps.clip(_LEAST_GAP)
        self.inverse_scales = random.wald(means, self.gamma) if random else means

    def _observed(self) -> tuple[np.ndarray, np.ndarray]:
        weights = self.gamma * self.inverse_scales * np.abs(self.signs)
        return weights, self.signs * (1 + 1 / self.inverse_scales)

    def pull(self, rows: slice) -> Pull:
        """What the labels of these images say about their codes."""
        weights, goals = self._observed()
        parts = self.beta[:-1], weights[rows], goals[rows] - self.beta[-1]
        return Pull(*(part.astype("float32") for part in parts))

    def update_beta(self, codes: np.ndarray, random: np.random.Generator | None) -> None:
        """Draw β given λ and the codes. Without `random`, take its mode."""
        known = self.signs.any(axis=1)
        x, beta = np.column_stack([codes[known], np.ones(known.sum())]), []
        for weights, goals in zip(*(each[known].T for each in self._observed()), strict=True):
            precision = x.T @ (x * weights[:, None]) + np.eye(x.shape[1])
            target = x.T @ (weights * goals)
            if random:
                target += np.linalg.cholesky(precision) @ random.standard_normal(len(target))
            beta.append(np.linalg.solve(precision, target))
        self.beta = np.column_stack(beta)
