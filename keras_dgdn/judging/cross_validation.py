"""Judging any learner by hiding some of its labels in turn.

Each fold repeats every choice that the learner makes from the labels, without the hidden images and
the unlabeled ones of their groups. So nothing that was chosen flatters the hidden images' answers.
"""

from typing import Protocol

import numpy as np

from keras_dgdn.data.folds import Folds
from keras_dgdn.judging.held_out import HeldOut


class Learner(Protocol):
    """Learns from some of the training images, which it knows by their rows."""

    def fit(self, rows: np.ndarray) -> None:
        """Forget all that was learned, and learn from these rows alone."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Give each of these rows a score for each class. The scores are not yet calibrated."""


def cross_validate(
    learner: Learner, labels: np.ndarray, folds: Folds, count: int
) -> tuple[HeldOut, np.ndarray] | None:
    """Give the hidden images' answers, with scores for probabilities, and the fold of each.

    The result is None if no label can be hidden.
    """
    (dealt, method), scores = folds.of_labels(count), list[np.ndarray]()
    for fold in dealt:
        learner.fit(np.delete(np.arange(len(labels)), fold.hidden))
        scores.append(learner.predict(fold.scored))
    if not scores:
        return None
    rows = np.concatenate([fold.scored for fold in dealt])
    turns = np.repeat(np.arange(len(scores)), list(map(len, scores)))
    return HeldOut(np.vstack(scores), labels[rows], folds.units[rows], rows, method), turns
