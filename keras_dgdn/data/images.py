"""Images in memory, with their labels."""

import dataclasses
from typing import NamedTuple

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing

UNLABELED = -1


class Split(NamedTuple):
    """Raw pixels, and class numbers with -1 for no label."""

    x: np.ndarray
    y: np.ndarray


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """What `dgdn train` was given. `notes` says what was merged or skipped."""

    train: Split
    class_names: list[str]
    preprocessing: Preprocessing
    validation: Split | None = None
    test: Split | None = None
    notes: tuple[str, ...] = ()
