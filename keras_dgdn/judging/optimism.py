"""Taking the teacher's memory out of a student's answers for labels that the teacher learned.

The student never sees those images. But the teacher has passed their labels on to the images that
resemble them, so a student that copies it closely does better on them than on new images. The
teacher's own held-out answers show how well it does on new ones, and a student is not believed to
do better than that.
"""

import numpy as np
from scipy import special

from keras_dgdn.judging.held_out import HeldOut


def _at_most(own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Lower each of the first values to that which has the same rank among the second."""
    if not len(theirs):
        return own
    ranks = (own.argsort().argsort() + 1) / (len(own) + 1)
    return np.minimum(own, np.quantile(theirs, ranks, method="weibull"))


def lowered(logits: np.ndarray, y: np.ndarray, teacher: HeldOut) -> np.ndarray:
    """Give a student's logits for such labels, with the truth's odds no higher than they may be."""
    found, teacher = logits.copy(), teacher.whole()
    odds = special.logit(teacher.probabilities.astype("float64").clip(1e-30, 1 - 1e-7))
    for number, (column, theirs) in enumerate(zip(found.T, odds.T, strict=True)):
        if y.ndim == 2:
            for truth, sign in ((1, 1), (0, -1)):
                rows, known = y[:, number] == truth, teacher.y[:, number] == truth
                column[rows] = sign * _at_most(sign * column[rows], sign * theirs[known])
        elif (rows := y == number).any():
            rest = special.logsumexp(np.delete(found[rows], number, axis=1), axis=1)
            column[rows] = rest + _at_most(column[rows] - rest, theirs[teacher.y == number])
    return found
