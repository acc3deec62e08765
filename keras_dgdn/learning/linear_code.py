"""An image's code in closed form, by probabilistic PCA (Tipping and Bishop, 1999).

That is the best variational autoencoder with a linear decoder, so it needs no gradient steps.
"""

import math
from typing import NamedTuple

import numpy as np

from keras_dgdn.data.images import sample
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.tracing.numpy_ops import Ops, Value

_FITTED = 2000


def modelled(backbone: PatchBackbone) -> slice:
    """Give the part of a description that a code models: the last summary and the worst patch."""
    first = sum(backbone.widths[:-1])
    return slice(first, first + backbone.widths[-1] + backbone.channels)


class LinearCode(NamedTuple):
    """The main directions in which the training images' descriptions differ.

    Attributes:
        first: Where the modelled part of a description starts.
        means: The mean of each value of that part.
        deviations: The deviation of each, but at least a fifth of their mean.
        axes: A column for each dimension of the code. Any that the data cannot fill is zero.
        variances: The variance along each axis, and last that in every other direction.
    """

    first: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(cls, descriptions: np.ndarray, part: slice, size: int) -> "LinearCode":
        """Fit a code of this size to that `part` of the descriptions."""
        x = descriptions[sample(np.arange(len(descriptions)), _FITTED), part]
        means, deviations = x.mean(axis=0), x.std(axis=0)
        deviations = np.maximum(deviations, 0.2 * deviations.mean() or 1.0)
        x = (x - means) / deviations
        variances, axes = np.linalg.eigh(x.T @ x / len(x))
        variances, axes, kept = variances[::-1].clip(0), axes[:, ::-1], min(size, *x.shape)
        rest = variances[kept:].sum() / max(1, x.shape[1] - kept) + 1e-2
        axes = np.pad(axes[:, :kept], [(0, 0), (0, size - kept)])
        variances = np.append(np.pad(variances[:kept], (0, size - kept)).clip(rest), rest)
        return cls(np.array(part.start), means, deviations, axes, variances.astype("float32"))

    def _standard(self, descriptions: Value) -> Value:
        first = int(self.first)
        return (descriptions[:, first : first + len(self.means)] - self.means) / self.deviations

    def __call__(self, ops: Ops, descriptions: Value) -> Value:
        """Give the codes. They keep the images' distances, and have a mean variance of one."""
        axes = self.axes / np.sqrt(self.variances[:-1].mean())
        return ops.matmul(self._standard(descriptions), axes)

    def log_likelihood(self, descriptions: np.ndarray) -> np.ndarray:
        """Give the exact log-density of the modelled part of each description, in nats."""
        x, (*along, rest) = self._standard(descriptions), self.variances
        squares = np.square(x @ self.axes)
        distances = (squares / along).sum(1) + (np.square(x).sum(1) - squares.sum(1)) / rest
        volume = np.log(np.array(along) / rest).sum() + x.shape[1] * math.log(2 * math.pi * rest)
        return -(distances + volume) / 2 - np.log(self.deviations).sum()
