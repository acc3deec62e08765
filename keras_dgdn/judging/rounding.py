"""What rounding a model to 8 bits does to its answers, and the thresholds that allow for it.

The images that a model learned from cannot set its thresholds, but they do show how far rounding
moves an answer. So each held-out answer that the model keeps is moved as a like answer was, and
the thresholds are set again from the results.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.judging.promises import Promises

Outputs = Mapping[str, np.ndarray]
# An answer is moved as one of so many nearest answers was.
_NEAREST = 10
# A class has changed too much if a share within the limit would change so many with this chance.
_CHANCE = 0.05


def _moved(values: np.ndarray, exact: np.ndarray, rounded: np.ndarray) -> np.ndarray:
    """Add to each row of `values` what rounding added to one of the nearest rows of `exact`."""
    from sklearn.neighbors import NearestNeighbors

    count = min(_NEAREST, len(exact))
    near = NearestNeighbors(n_neighbors=count).fit(exact).kneighbors(values, return_distance=False)
    drawn = near[np.arange(len(near)), np.random.default_rng(0).integers(count, size=len(near))]
    return values + (rounded - exact)[drawn]


def _held_out(held: HeldOut, exact: np.ndarray, rounded: np.ndarray, tags: bool) -> HeldOut:
    def logits(probabilities: np.ndarray) -> np.ndarray:
        own = probabilities.astype("float64")
        return special.logit(own.clip(1e-30, 1 - 1e-7)) if tags else np.log(own.clip(1e-30))

    found = _moved(*map(logits, (held.probabilities, exact, rounded)))
    found = special.expit(found) if tags else special.softmax(found, axis=1)
    spare = held.spare and _held_out(held.spare, exact, rounded, tags)
    return dataclasses.replace(held, probabilities=found.astype("float32"), spare=spare)


def decide_again(
    decider: Decider, names: Sequence[str], exact: Outputs, rounded: Outputs
) -> tuple[Decider, float | None]:
    """Make a model's promises again for its rounded file, from both files' outputs for some images.

    The results are a new decider and, if the files have novelty, the score above which to flag.
    """
    tags, above = isinstance(decider.rule, Tagging), list[float]()
    again = Decider(tags, above.append)
    again.copy_from(decider)
    if "novelty" in exact:
        columns = (decider.novelty_scores, exact["novelty"], rounded["novelty"])
        scores = _moved(*(each[:, None] for each in columns))[:, 0]
        again.keep_novelty(scores, decider.novelty_units)
    if held := decider.held_out:
        again.keep(_held_out(held, exact["probabilities"], rounded["probabilities"], tags))
    again.promise(Promises.made_by(decider.rule, names), names)
    return again, above[-1] if "novelty" in exact else None


class Change(NamedTuple):
    """Of the images that the exact model gives a class, how many the rounded one does not."""

    name: str
    lost: int
    images: int

    def exceeds(self, limit: float) -> bool:
        """Say whether clearly more than this share is lost. One image alone is no evidence."""
        return self.lost > 1 and special.bdtrc(self.lost - 1, self.images, limit) < _CHANCE


def changes(
    rule: Rule, before: np.ndarray, after: np.ndarray, names: Sequence[str]
) -> list[Change]:
    """Compare two files' answers for each class, and give the class that lost the most first."""
    found = []
    for number, name in enumerate(names):
        own = rule.column(before, number) == 1
        found.append(
            Change(name, int(np.sum(rule.column(after, number)[own] != 1)), int(own.sum()))
        )
    return sorted(found, key=lambda each: -each.lost / max(each.images, 1))
