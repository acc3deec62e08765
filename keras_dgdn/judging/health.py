"""Signs that a run went wrong."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_dgdn.data import folds
from keras_dgdn.data.images import ImageSet, class_counts
from keras_dgdn.judging.held_out import HeldOut

# With fewer held-out labels, even a class that is always found may have a recall of 70%.
_TO_JUDGE = 10
_ADVICE = (
    "Check the labels, try another --augment, or see with --compare if the labels alone do better."
)


def collapse(guesses: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> list[str]:
    """A warning if half of the classes get under a tenth of the share that their labels have."""
    guessed, given = (
        np.bincount(some, minlength=len(names)) / len(some) for some in (guesses, labels)
    )
    judged = given * len(guesses) >= 5  # Rarer classes can be missed by chance.
    starved = np.flatnonzero(judged & (guessed < given / 10))
    if not len(starved) or len(starved) < judged.sum() / 2:
        return []
    listed = ", ".join(repr(names[i]) for i in starved[:5]) + ", …" * (len(starved) > 5)
    return [
        f"The predictions have collapsed: {len(starved)} of {len(names)} classes ({listed}) get "
        f"{guessed[starved].sum():.1%} of them, but have {given[starved].sum():.0%} of the labels. "
        f"If those classes are really rare, this is right. {_ADVICE}"
    ]


def rare_in(data: ImageSet) -> list[str]:
    """Warn if a class has labels, but under a tenth as many as the largest."""
    counts, names = class_counts(data.train.y, len(data.class_names)), data.class_names
    few = np.flatnonzero((counts > 0) & (counts < counts.max(initial=0) / 10))
    if not len(few) or data.train.tags is not None:
        return []
    listed = ", ".join(f"{names[i]!r} has {counts[i]:,}" for i in few[:5]) + ", …" * (len(few) > 5)
    return [
        f"Some classes are rare: of the training labels, {listed}, and "
        f"{names[int(counts.argmax())]!r} has {counts.max():,}. The default recipe lets a "
        "rare class's images count more. A model that never predicted them would still have a low "
        "error, so judge this one by each class's recall in the report."
    ]


def no_better(y: np.ndarray, guesses: np.ndarray, names: Sequence[str]) -> list[str]:
    """A warning if always answering the commonest class would make no more mistakes."""
    commonest = int(np.bincount(y).argmax())
    own, simple = np.mean(guesses != y), np.mean(y != commonest)
    if own < simple or not simple:
        return []
    return [
        f"The model is no better than always answering {names[commonest]!r}: its most likely class "
        f"is wrong for {own:.1%} of the held-out images, and that answer for {simple:.1%}."
    ]


def too_few(classes: Sequence[dict[str, Any]]) -> list[str]:
    """A warning for the rows of `scores.by_class` whose recall rests on very few images."""
    if not (few := [row for row in classes if row["images"] < _TO_JUDGE]):
        return []
    listed = ", ".join(f"{row['name']!r} has {row['images']}" for row in few[:5])
    return [
        f"Some classes have too few labels to judge. That takes {_TO_JUDGE} held-out labels, and "
        f"{listed}{f'; {len(few) - 5:,} more have too few' * (len(few) > 5)}."
    ]


def few_groups(held: HeldOut) -> list[str]:
    """A warning where the labels come from too few groups to speak for a new group."""
    if held.method != folds.BY_IMAGE:
        return []
    return [
        "The labels come from too few groups to hold a whole group out. So the estimate is for "
        "new images of the same groups, and a new group may do worse."
    ]


def fell_late(accuracies: Sequence[float], images: int) -> bool:
    """Say whether validation accuracy ends below its best by more than chance explains."""
    best, last = max(accuracies), accuracies[-1]
    return best - last > max(0.01, 2 * math.sqrt(last * (1 - last) / images))


def late_fall(accuracies: Sequence[float], images: int, went_back: bool = True) -> list[str]:
    """A warning if it does. The run then `went_back` to the best weights, or kept the last."""
    if not fell_late(accuracies, images):
        return []
    kept = "best" if went_back else "last"
    return [
        f"Validation accuracy fell late in the run, from {max(accuracies):.1%} to "
        f"{accuracies[-1]:.1%}. The {kept} checkpoint was kept. {_ADVICE}"
    ]
