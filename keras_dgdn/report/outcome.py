"""What a served model says about some images of a split."""

from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.images import Split
from keras_dgdn.report import scores


class Outcome(NamedTuple):
    """For each of the split's `rows`: its code, its likeliest class and that one's probability."""

    split: Split
    rows: np.ndarray
    codes: np.ndarray
    guesses: np.ndarray
    sure: np.ndarray
    margin: np.ndarray  # By how much that probability leads the next.

    @property
    def y(self) -> np.ndarray:
        """The labels."""
        return self.split.y[self.rows]

    @property
    def right(self) -> np.ndarray:
        """Where the guess is the label."""
        return self.guesses == self.y

    def score(self) -> dict[str, Any]:
        """The error, its interval and the calibration error."""
        return scores.score(self.sure, self.right)


def predict(predictor: Predictor, split: Split, rows: np.ndarray) -> Outcome:
    """Run `rows` through the model, a batch at a time."""
    scale, parts = predictor.metadata.preprocessing, []
    for start in range(0, len(rows), predictor.batch_size):
        outputs = predictor.run(scale.cast(split.x[rows[start : start + predictor.batch_size]]))
        second, first = np.sort(outputs["probabilities"], axis=1)[:, -2:].T
        parts.append(
            (outputs["code"], outputs["probabilities"].argmax(axis=1), first, first - second)
        )
    return Outcome(split, rows, *map(np.concatenate, zip(*parts, strict=True)))
