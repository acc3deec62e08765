"""Taking the teacher's memory out of a student's answers for labels that the teacher learned.

The student never sees those images. But the teacher has passed their labels on to the images that
resemble them, so a student that copies it closely does better on them than on new images. The
teacher's own held-out answers show how well it does on new ones, and a student is not believed to
do better than that.
"""

import numpy as np

from keras_dgdn.judging.held_out import HeldOut

_LEAST = 1e-7


def _at_most(own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Lower each of the first values to that which has the same rank among the second."""
    if not len(theirs):
        return own
    ranks = (own.argsort().argsort() + 1) / (len(own) + 1)
    return np.minimum(own, np.quantile(theirs, ranks, method="weibull"))


def lowered(probabilities: np.ndarray, y: np.ndarray, teacher: HeldOut) -> np.ndarray:
    """Give a student's probabilities for such labels, with the truth's no higher than it may be."""
    found, teacher = probabilities.astype("float64").clip(1e-30, 1 - _LEAST), teacher.whole()
    for number, (column, theirs) in enumerate(zip(found.T, teacher.probabilities.T, strict=True)):
        if y.ndim == 2:
            for truth, sign in ((1, 1), (0, -1)):
                rows, known = y[:, number] == truth, teacher.y[:, number] == truth
                column[rows] = sign * _at_most(sign * column[rows], sign * theirs[known])
        elif (rows := y == number).any():
            own = _at_most(column[rows], theirs[teacher.y == number])
            column[rows] = 0
            found[rows] *= ((1 - own) / found[rows].sum(axis=1))[:, None]
            column[rows] = own
    return found.astype("float32")
