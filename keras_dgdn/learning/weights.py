"""How much each labeled image counts: as the caller says, or so that no class is drowned."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.images import UNLABELED

# By default, a rare class is made to count this share as much as the largest.
RARE_SHARE = 0.3


def class_balance(y: np.ndarray, classes: int, least_share: float) -> tuple[float, ...]:
    """Give each class a weight, so that it counts at least `least_share` as much as the largest.

    The result is empty if every class does so already.
    """
    counts = np.bincount(y[y != UNLABELED], minlength=classes)
    each = np.where(counts, np.maximum(1, least_share * counts.max() / counts.clip(1)), 1)
    return tuple(each.tolist()) if (each > 1).any() else ()


def balancing(y: np.ndarray, least_share: float) -> np.ndarray | None:
    """Give each image its class's weight from `class_balance`, or None if all count the same."""
    each = class_balance(y, 0, least_share)
    return np.append(each, 1)[y] if each else None


def _numbers(given: Any, name: str, count: int) -> np.ndarray:
    array = np.asarray(given)
    expected = f"Expected `{name}` to hold {count} numbers of 0 or more."
    if array.shape not in ((count,), (count, 1)):
        raise InputError(f"{expected} Found shape {array.shape}.")
    if array.dtype.kind not in "buif" or not (np.isfinite(array) & (array >= 0)).all():
        raise InputError(f"{expected} Found: {array.ravel()[:10].tolist()}.")
    return array.ravel().astype("float64")


@dataclasses.dataclass(frozen=True)
class Given:
    """The `class_weight` and `sample_weight` of a call to `fit`, as a number for each."""

    classes: np.ndarray
    images: np.ndarray

    @classmethod
    def check(cls, by_class: Any, by_image: Any, names: Sequence[str], images: int) -> "Given":
        """Either may be None. A class that `by_class` leaves out has the weight 1."""
        classes: list[Any] = [1] * len(names)
        if not isinstance(by_class, Mapping | None):
            raise InputError(f"Expected `class_weight` to be a dict. Found: {by_class!r:.60}.")
        for key, weight in (by_class or {}).items():
            number = names.index(key) if key in names else key
            if not (isinstance(number, numbers.Integral) and 0 <= int(number) < len(names)):
                raise InputError(
                    "Expected the keys of `class_weight` to be class numbers, or names among "
                    f"{list(names[:20])}. Found: {key!r}."
                )
            classes[int(number)] = weight
        each = np.ones(images) if by_image is None else _numbers(by_image, "sample_weight", images)
        return cls(_numbers(classes, "class_weight", len(names)), each)

    def of(self, y: np.ndarray) -> np.ndarray:
        """Each training image's weight. Those that `validation_split` held out came last."""
        weights = np.append(self.classes, 1)[y] * self.images[: len(y)]
        if not weights[y != UNLABELED].any():
            raise InputError("Expected a weight above 0 for some labeled image. Found none.")
        return weights
