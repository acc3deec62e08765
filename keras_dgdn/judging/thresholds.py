"""Thresholds that keep a promise for new images, from the ranks of held-out images.

If a new image is drawn as the held-out ones were, then each rank among them is equally likely for
it. That is all that these rules assume, and it holds for any number of images (conformal
prediction). Each promise is about the mean over draws of the held-out images.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.rule import USUAL_FALSE_ALARMS, Catch, Rule, Tagging
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.judging.promises import SLACK, Promises

NEVER = 2.0
# Each held-out mistake counts this many times. With 1 the promise would hold on average too, but
# the runs with lucky labels would call many answers sure and break it clearly.
_CAUTION = 1.5


def reached_by(scores: np.ndarray, share: float) -> float:
    """The highest score that at least `share` of new images will reach."""
    rank = math.floor((1 - share) * (len(scores) + 1) + SLACK)
    return float(np.sort(scores)[min(rank, len(scores)) - 1]) if rank else -math.inf


def exceeded_by(scores: np.ndarray, share: float) -> float:
    """The lowest score that at most `share` of new images will exceed."""
    return -reached_by(-scores, 1 - share)


def sure_from(confidence: np.ndarray, right: np.ndarray, max_error: float) -> float:
    """The lowest confidence from which the answers would keep to the error with one more mistake.

    Put a new, wrong answer among them, and this threshold is the one that treats all alike. So the
    share of new images that are sure and wrong is at most `max_error` times the held-out images'
    sure share, on average. The rule is that of conformal selection (Jin and Candès, 2023).
    """
    order = np.argsort(-confidence, kind="stable")
    ordered, mistakes = confidence[order], np.cumsum(~right[order])
    allowed = _CAUTION * mistakes + 1 <= max_error * np.arange(1, len(order) + 1) + SLACK
    allowed[:-1] &= ordered[1:] < ordered[:-1]  # No threshold parts equal answers.
    return float(ordered[allowed].min()) if allowed.any() else NEVER


def _catches(
    rule: Rule, held: HeldOut, wanted: dict[int, float], names: Sequence[str]
) -> tuple[Catch, ...]:
    """Where an image has one class, one that an earlier class takes is missed for a later one."""
    found, taken = [], np.zeros(len(held.y), bool)
    for number, share in wanted.items():
        column = held.probabilities[:, number]
        threshold = reached_by(np.where(taken, -1, column)[rule.column(held.y, number) == 1], share)
        if threshold < 0:
            raise InputError(
                f"The model cannot find {share:g} of {names[number]!r}, since the classes that "
                "--recall names before it take too many of its images. Ask for less."
            )
        found.append(Catch(number, threshold, share))
        taken |= (column >= threshold) & (not isinstance(rule, Tagging))
    return tuple(found)


def keeping(promises: Promises, rule: Rule, held: HeldOut, names: Sequence[str]) -> Rule:
    """`rule`, with new thresholds for these promises about classes. Its other promises stay."""
    promises.require_labels(names, held.y)
    if promises.recall:
        rule = dataclasses.replace(
            rule, catches=_catches(rule, held, promises.numbered(names), names)
        )
    if max_error := promises.max_error or rule.max_error:
        right = rule.right(rule.choose(held.probabilities), held.y)
        least = sure_from(rule.confidence(held.probabilities), right, max_error)
        rule = dataclasses.replace(rule, max_error=max_error, sure_from=least)
    return rule


def for_novelty(scores: np.ndarray, share: float | None) -> float:
    """Give the score that this share of new images should exceed, from held-out images' scores.

    Without a share it is the usual one, which a few scores seldom reach. So that threshold is
    never below what a normal distribution predicts.
    """
    from scipy import special

    if share or (count := len(scores)) < 2:
        return exceeded_by(scores, share) if share else float(scores[0])
    reach = special.stdtrit(count - 1, 1 - USUAL_FALSE_ALARMS) * np.sqrt(1 + 1 / count)
    ranked = np.quantile(scores, min(1, (1 - USUAL_FALSE_ALARMS) * (count + 1) / count))
    return float(max(ranked, scores.mean() + reach * scores.std(ddof=1)))
