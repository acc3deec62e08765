"""Choosing the images that a student must not learn from, so that they can set its thresholds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.images import is_labeled
from keras_dgdn.judging.promises import Promises, least_images, least_sure

# Beyond what the promises need, labels are held out up to this share of the labeled groups, and
# while at most this share of all the images is held out. The second pair is for --max-error, which
# calls few answers sure unless it has several times the labels that it needs.
_USUAL_SHARES, _LARGER_SHARES = (0.5, 0.25), (0.75, 0.5)
_ENOUGH_GROUPS, _TIMES_THE_NEED = 200, 4
# A student must be left this share of the images to train on.
_LEAST_LEFT = 0.2


class Reserve(NamedTuple):
    """For each image, whether it is held out.

    Attributes:
        fair: The images that are a random sample of the groups.
        spare: More images, which were picked for a class whose recall is promised.
    """

    fair: np.ndarray
    spare: np.ndarray


def reserve(
    promises: Promises,
    names: Sequence[str],
    y: np.ndarray,
    units: np.ndarray,
    held: np.ndarray,
    usual: np.ndarray,
    more_than_needed: bool = True,
) -> Reserve:
    """Hold out whole groups until the promises have enough, or refuse if they never will.

    Args:
        promises: What the student is to promise.
        names: Its classes.
        y: Each image's class or row of tags, or -1 where it has no label that may judge a model.
        units: The number of each image's group. The groups are taken in this order.
        held: Which images are held out already.
        usual: Which images may set the threshold for novelty.
        more_than_needed: Whether to hold out labels that no promise needs. They show which answers
            are sure, and let thresholds be set later.
    """
    labeled, sizes = is_labeled(y), np.bincount(units)
    promises.require_labels(names, y[labeled], units[labeled])
    promises.require_images(units[usual])
    taken = np.isin(np.arange(len(sizes)), units[held])

    def next_groups(of: np.ndarray, wanted: int) -> np.ndarray:
        groups = np.unique(units[of])
        return groups[~taken[groups]][: max(0, wanted - taken[groups].sum())]

    if promises.false_alarms:
        taken[next_groups(usual, least_images(promises.false_alarms))] = True
    needed = least_sure(promises.max_error) if promises.max_error else 0
    taken[next_groups(labeled, needed)] = True
    if more_than_needed:
        of_groups, of_images = _LARGER_SHARES if needed else _USUAL_SHARES
        most = math.floor(of_groups * len(np.unique(units[labeled])))
        more = next_groups(labeled, min(most, max(_ENOUGH_GROUPS, _TIMES_THE_NEED * needed)))
        taken[more[sizes[taken].sum() + sizes[more].cumsum() <= of_images * len(units)]] = True
    fair = taken[units]
    for number, share in promises.numbered(names).items():
        own = y == number if y.ndim == 1 else y[:, number] == 1
        taken[next_groups(own, least_images(1 - share))] = True
    if (left := np.sum(~taken[units])) < min(_LEAST_LEFT * len(units), np.sum(~held)):
        raise InputError(
            f"These promises take {len(units) - left:,} of the {len(units):,} images to be held "
            "out, which leaves too few to train on. Add images, which need no labels, or ask for "
            "less."
        )
    return Reserve(fair, taken[units] & ~fair)
