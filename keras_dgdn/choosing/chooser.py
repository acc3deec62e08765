"""What the labels so far say about a pool of images. The page and `suggest` both ask here."""

import functools
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.choosing import picking
from keras_dgdn.choosing.space import Space
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping, is_labeled
from keras_dgdn.judging import calibration, solving, suspects
from keras_dgdn.learning.linear import Effort
from keras_dgdn.learning.parts import Parts
from keras_dgdn.learning.weights import RARE_SHARE, balancing

# The learner is that of `train`. It is solved again after each label, so it looks at far less.
_QUICK = Effort(unlabeled=300, judges=150, spreading=False, folds=3)
# One image in so many is set aside for the random draw, up to the second number.
_DRAWN_ONE_IN, _MOST_DRAWN = 5, 500


def lot(name: str) -> bytes:
    """Give a key that sorts images into a random order, which stays when others are added."""
    return hashlib.sha256(name.encode(errors="replace")).digest()


def random_order(names: Sequence[str]) -> np.ndarray:
    """Give the rows of these images in that order."""
    return np.argsort([lot(name).hex() for name in names])


def set_aside(names: Sequence[str]) -> list[str]:
    """Give the images that only the random draw may offer, in the order in which it does.

    If the model could pick these or guess them, the draw would be left with the images that the
    model did not want, and its labels would be no fair sample.
    """
    drawn = (name for name in names if int.from_bytes(lot(name)[-4:]) % _DRAWN_ONE_IN == 0)
    return sorted(drawn, key=lot)[:_MOST_DRAWN]


class Pool:
    """The images that have features: their names, groups and points, and the rows set aside."""

    def __init__(self, names: Sequence[str], units: np.ndarray, space: Space) -> None:
        self.names, self.units, self.space = names, units, space
        self.rows = {name: row for row, name in enumerate(names)}
        self.drawn = np.array([self.rows[name] for name in set_aside(names)], int)


def solve(
    parts: Parts, y: np.ndarray, classes: int, grouping: Grouping, effort: Effort
) -> solving.SolvedClassifier | None:
    """Solve the classifier that `train` would. The result is None until two labels differ."""
    if len(np.unique(y[is_labeled(y)], axis=0)) < 2:
        return None
    weights = balancing(y, RARE_SHARE) if y.ndim == 1 else None
    return solving.classifier(parts, y, classes, Folds.of(y, grouping), weights, effort)


class Chooser:
    """Guesses each image's label, and picks those that are worth labelling.

    Args:
        pool: The images.
        y: Their class numbers or rows of tags, with -1 for what is unknown.
        classes: The number of classes.
        probabilities: A trained model's answers, to take the place of the chooser's own.

    Attributes:
        probabilities: A row for each image, or None until two labels differ.
    """

    def __init__(
        self, pool: Pool, y: np.ndarray, classes: int, probabilities: np.ndarray | None = None
    ) -> None:
        self.pool, self.y, self.rule = pool, y, Tagging() if y.ndim == 2 else Rule()
        self.probabilities, self._held_out, parts = probabilities, None, pool.space.reduced
        grouping = Grouping(pool.units, np.ones(len(y), bool))
        if probabilities is None and (found := solve(parts, y, classes, grouping, _QUICK)):
            self.probabilities = calibration.probabilities(
                parts.rows @ found.kernel + found.bias, y
            )
            if held := found.held_out:  # A labeled image's answer comes without its group's labels.
                self.probabilities[held.rows], self._held_out = held.probabilities, held

    def picks(self, free: np.ndarray, turn: int) -> Iterator[picking.Pick]:
        """Give the `free` rows, the most useful first. The `turn` counts the labels so far."""
        pool = self.pool
        return picking.picks(pool.space, self.y, self.probabilities, free, pool.drawn, turn)

    @functools.cached_property
    def doubted(self) -> np.ndarray:
        """The labeled rows to which the other labels clearly give another answer."""
        if not (held := self._held_out):
            return np.zeros(0, int)
        return held.rows[suspects.find(held.probabilities, held.y, self.rule)]
