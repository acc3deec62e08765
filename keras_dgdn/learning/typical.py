"""How far an image as a whole is from the training images, by a backbone's summaries of it.

A classifier trains on defects too, so no patch of a black frame surprises it more than a crack
does. The frame as a whole is still like nothing that it has seen.
"""

from typing import NamedTuple

import numpy as np

from keras_dgdn.data.folds import Folds
from keras_dgdn.learning.one_product import FOLDS
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.tracing.numpy_ops import Ops, Value


class Typical(NamedTuple):
    """A Gaussian with a variance for each feature. `line` puts its log distance on some scale."""

    centre: np.ndarray
    factors: np.ndarray
    line: np.ndarray

    @classmethod
    def _of(cls, rows: np.ndarray) -> "Typical":
        spread = rows.std(axis=0)
        factors = 1 / (spread + 0.05 * spread.mean() + 1e-6)
        return cls(rows.mean(axis=0), factors, np.array([1, 0], "float32"))

    @classmethod
    def fit(cls, rows: np.ndarray, other: np.ndarray, folds: Folds) -> tuple["Typical", np.ndarray]:
        """Fit the Gaussian on the scale of an `other` sign, and give each row's sign as if new."""
        found = np.empty(len(rows), "float32")
        for part in (parts := folds.of_images(FOLDS)):
            rest = np.delete(rows, part, axis=0) if len(parts) > 1 else rows
            found[part] = cls._of(rest).sign(numpy_ops, rows[part])
        slope = (other.std() + 1e-2) / (found.std() + 1e-2)
        line = np.array([slope, other.mean() - slope * found.mean()], "float32")
        return cls._of(rows)._replace(line=line), line[0] * found + line[1]

    def sign(self, ops: Ops, rows: Value) -> Value:
        """Give a number for each row that starts with the summaries, higher for a stranger one."""
        gaps = (rows[:, : len(self.centre)] - self.centre) * self.factors
        return ops.log(ops.mean(ops.square(gaps), axis=1) + 1e-4) * self.line[0] + self.line[1]
