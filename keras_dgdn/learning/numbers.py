"""A number for each image, and a doubt about it, from a Gaussian process on its mean patch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_dgdn.data.images import sample
from keras_dgdn.learning.parts import Parts
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.tracing.numpy_ops import Ops, Value

# Before any number is seen, all the stages count alike, and this share of the variance is noise.
_NOISE = 0.1
# So many numbers decide how much each stage counts.
_JUDGES = 400


class Line(NamedTuple):
    """The solved model.

    Attributes:
        centre: The mean of the training images' features.
        scale: A factor for each feature.
        kernel: A column that takes the scaled features to the number, less the `bias`.
        known: The directions in which the training images have lessened the model's doubt.
        noise: The variance of a number's own noise, in the units of that doubt.
        reach: How many standard deviations an interval reaches to each side.
        least: No number lies below this. It is 0 where all the training numbers were 0 or more.
    """

    centre: np.ndarray
    scale: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    known: np.ndarray
    noise: np.ndarray
    reach: np.ndarray
    least: np.ndarray

    def belief(self, ops: Ops, features: Value) -> tuple[Value, Value]:
        """Give a column of the numbers, and one of their deviations in a unit of its own."""
        x = (features - self.centre) * self.scale
        prior, known = (
            ops.sum(ops.square(each), axis=1, keepdims=True)
            for each in (x, ops.matmul(x, self.known))
        )
        value = ops.maximum(ops.matmul(x, self.kernel) + self.bias, self.least)
        return value, ops.sqrt(ops.maximum(prior - known, 0.0) + self.noise)

    def outputs(self, ops: Ops, backbone: Any, features: Value) -> dict[str, Value]:
        """Give an export's outputs."""
        value, deviation = self.belief(ops, features)
        ends = ops.maximum(
            value + deviation * (self.reach * np.array([-1, 1], "float32")), self.least
        )
        return {
            "code": (features - self.centre) * self.scale,
            "value": value[:, 0],
            "interval": ends,
        }

    def stated(self) -> dict[str, Any]:
        """Give its part of an export's metadata, which is nothing."""
        return {}


class NumberLearner:
    """A `Learner`. Its `predict` gives each row's number and deviation, side by side."""

    line: Line

    def __init__(self, features: np.ndarray, widths: Sequence[int], values: np.ndarray) -> None:
        self._features, self._widths, self._values = features, widths, values

    def fit(self, rows: np.ndarray) -> None:
        """Solve the `line` for these rows. Its `reach` is left for held-out answers to set."""
        y, count = self._values[rows], len(self._widths)
        parts = Parts(self._features[rows], self._widths, [*[1 / count] * count, _NOISE], even=True)
        # A stage keeps the proportions of its channels. Evening those out made counts worse.
        sizes = [np.sqrt(part.var(axis=0).sum()) + 1e-6 for part in parts.split(parts.rows)]
        first = np.repeat(sizes, self._widths).astype("float32")
        judges = sample(np.arange(len(y)), _JUDGES)
        x, centre, scale, noise = parts._replace(rows=parts.rows / first).weighed(
            np.arange(len(y)), judges, y[judges, None], 1
        )
        left, lengths, axes = np.linalg.svd(x, full_matrices=False)
        kernel = axes.T @ (left.T @ (y - y.mean()) * lengths / (lengths**2 + noise))
        known = axes.T * lengths / np.sqrt(lengths**2 + noise)
        arrays = centre * first, scale / first, kernel[:, None], y.mean(), known, noise, 1
        least = 0 if y.min() >= 0 else np.finfo("float32").min
        self.line = Line(*(np.asarray(each, "float32") for each in (*arrays, least)))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Give these rows' numbers and deviations."""
        return np.hstack(self.line.belief(numpy_ops, self._features[rows]))
