"""Signs that a run went wrong."""

import math
from collections.abc import Sequence

import numpy as np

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


def rare(counts: np.ndarray, names: Sequence[str]) -> list[str]:
    """A warning if a class has labels, but under a tenth as many as the largest."""
    few = np.flatnonzero((counts > 0) & (counts < counts.max() / 10))
    if not len(few):
        return []
    listed = ", ".join(f"{names[i]!r} has {counts[i]:,}" for i in few[:5]) + ", …" * (len(few) > 5)
    return [
        f"Some classes are rare: of the training labels, {listed}, and "
        f"{names[int(counts.argmax())]!r} has {counts.max():,}. The default recipe lets a "
        "rare class's images count more. A model that never predicted them would still have a low "
        "error, so judge this one by each class's recall in the report."
    ]


def late_fall(accuracies: Sequence[float], images: int) -> list[str]:
    """A warning if validation accuracy ends below its best by more than chance explains."""
    best, last = max(accuracies), accuracies[-1]
    if best - last <= max(0.01, 2 * math.sqrt(last * (1 - last) / images)):
        return []
    return [
        f"Validation accuracy fell late in the run, from {best:.1%} to {last:.1%}. The best "
        f"checkpoint was kept. {_ADVICE}"
    ]
