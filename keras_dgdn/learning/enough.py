"""The images that a closed form is solved on. More would take time and memory, and add little."""

import numpy as np

from keras_dgdn.data import tags
from keras_dgdn.data.images import UNLABELED, sample

MOST_LABELED, MOST_UNLABELED = 20_000, 5000


def some_of_each(y: np.ndarray, most: int, least: int = 1) -> np.ndarray:
    """At most about `most` labeled rows. The largest classes are thinned, down to `least` each."""
    rows = [np.flatnonzero(y == number) for number in range(y.max() + 1)]
    counts = np.array(list(map(len, rows)))
    limits = np.arange(1, min(most, counts.max()) + 1)
    each = limits[np.minimum(counts, limits[:, None]).sum(axis=1) <= most].max(initial=1)
    chosen = np.concatenate([sample(own, max(each, least)) for own in rows])
    return chosen[: max(most, len(rows))] if least == 1 else chosen[:most]


def rows(labels: np.ndarray) -> np.ndarray:
    """Give a fair sample of the labeled rows and one of the others, and a few of every class."""
    y = tags.strata(labels)
    labeled, others = (np.flatnonzero(own) for own in (y != UNLABELED, y == UNLABELED))
    if len(labeled) > MOST_LABELED:
        rare = some_of_each(y, MOST_LABELED // 20)
        labeled = np.union1d(sample(labeled, MOST_LABELED - len(rare)), rare)
    return np.union1d(labeled, sample(others, MOST_UNLABELED))
