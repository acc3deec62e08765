"""A classifier's answers for labeled images that it had not learned from."""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

VALIDATION = "validation"
# A file keeps an even sample of the answers with at most this many probabilities. Spare answers may
# take as much room again.
MOST_VALUES = 2**21
# So many images of a class are enough for a recall of 0.999.
_ENOUGH_OF_A_CLASS = 1000
ARRAYS = ("probabilities", "y", "units", "rows")


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """What estimates and thresholds are made from. A model stores it.

    Attributes:
        probabilities: A row for each image.
        y: The images' labels.
        units: A number for each image, which those of one group share.
        rows: Each image's place among the training images, or among the validation images.
        method: How the images were kept from the model.
        spare: More images of the classes that `thinned` left few of. They count toward a class's
            recall, and would bias any figure about all the classes.
    """

    probabilities: np.ndarray
    y: np.ndarray
    units: np.ndarray
    rows: np.ndarray
    method: str
    spare: "HeldOut | None" = None

    def _subset(self, kept: np.ndarray) -> "HeldOut":
        arrays = {name: getattr(self, name)[np.sort(kept)] for name in ARRAYS}
        return HeldOut(**arrays, method=self.method)

    def whole(self) -> "HeldOut":
        """These answers and the spare ones together."""
        if not self.spare:
            return self
        both = {name: [getattr(self, name), getattr(self.spare, name)] for name in ARRAYS}
        arrays: dict[str, Any] = {name: np.concatenate(both[name]) for name in both}
        return HeldOut(**arrays, method=self.method)

    def thinned(self, promised: Collection[int] = ()) -> "HeldOut":
        """A fixed sample that is small enough to store, with spare images of the rare classes.

        Where there are too many classes to keep enough of each, the `promised` ones come first.
        """
        count, classes = self.probabilities.shape
        if count <= (most := MOST_VALUES // classes):
            return self
        order, spare = np.random.default_rng(0).permutation(count), np.zeros(count, bool)
        y, each = self.y[order], min(_ENOUGH_OF_A_CLASS, MOST_VALUES // classes**2)
        for number in range(classes):
            own = np.flatnonzero(y == number if y.ndim == 1 else y[:, number] == 1)
            spare[own[: _ENOUGH_OF_A_CLASS if number in promised else each]] = True
        more = order[most:][spare[most:]]
        return dataclasses.replace(
            self._subset(order[:most]), spare=self._subset(more) if len(more) else None
        )
