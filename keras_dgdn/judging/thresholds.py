"""Thresholds that keep a promise for new images, from the answers for held-out images.

These rules assume only that a new group of images is drawn as the held-out groups were. The images
of a group tend to fail together, so a threshold must hold when each group counts once. It must also
hold when each image counts once, in case the large groups are the hard ones.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.rule import Catch, Rule, Tagging
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.judging.promises import LUCK, SLACK, Promises

NEVER = 2.0
# Without --max-error, at most this share of the sure answers is wrong. So many held-out answers
# must bear that out.
USUAL_ERROR, _USUAL_EVIDENCE = 0.1, 10


def _parts(units: np.ndarray) -> np.ndarray:
    """Each image's part of its group. The parts of a group add up to one."""
    _, group, sizes = np.unique(units, return_inverse=True, return_counts=True)
    return 1 / sizes[group]


def reached_by(scores: np.ndarray, share: float, units: np.ndarray) -> float:
    """The highest score that at least `share` of new images will reach, on average.

    It leaves room for one more group that falls short as a whole. That is conformal risk control
    (Angelopoulos et al., 2024). `units` has a number for each image, which those of a group share.
    """
    order = np.argsort(scores, kind="stable")
    parts, groups = _parts(units[order]), len(np.unique(units))
    below = np.maximum(np.cumsum(parts) - parts, np.arange(len(order)) * groups / len(order))
    allowed = below + 1 <= (1 - share) * (groups + 1) + SLACK
    return float(scores[order][allowed].max()) if allowed.any() else -math.inf


def exceeded_by(scores: np.ndarray, share: float, units: np.ndarray) -> float:
    """The lowest score that at most `share` of new images will exceed, on average."""
    return -reached_by(-scores, 1 - share, units)


def _running_mean(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For the first 1, 2, … values: their mean by image or by group, whichever is larger."""
    parts, count = _parts(units), np.arange(1, len(values) + 1)
    by_image = np.cumsum(values, dtype="float64") / count
    return np.maximum(by_image, np.cumsum(parts * values) / np.cumsum(parts))


def _trials(units: np.ndarray) -> np.ndarray:
    """For the first 1, 2, … images: Kish's effective number of groups, by the stricter count."""
    by_group = np.argsort(units, kind="stable")
    earlier = np.empty(len(units))  # How many images of the same group came before.
    earlier[by_group] = np.arange(len(units)) - np.searchsorted(units[by_group], units[by_group])
    counts = (_parts(units), np.ones(len(units)))
    return np.minimum(*(np.cumsum(w) ** 2 / np.cumsum((2 * earlier + 1) * w**2) for w in counts))


def _ends(ordered: np.ndarray) -> np.ndarray:
    """The places among falling confidences where a threshold can lie. None parts equal ones."""
    return np.flatnonzero(np.append(ordered[1:], -1) < ordered)


def sure_from(
    confidence: np.ndarray, right: np.ndarray, units: np.ndarray, max_error: float
) -> float:
    """The lowest confidence from which the answers' error is shown to be within `max_error`.

    Each threshold gets an exact binomial test. The tests start where the probabilities expect one
    to pass, and go down until the first fails, so that trying many gives luck no further chance
    (Learn then Test, Angelopoulos et al., 2021). The probabilities must also expect the error to
    be kept with room to spare, which stops a weak model whose labels happened to be lucky.
    """
    from scipy import special

    order = np.argsort(-confidence, kind="stable")
    confidence, wrong, units = confidence[order], ~right[order], units[order]
    # Calibration leaves some doubt even in a model that made no mistake. This takes it out.
    doubt = (1 - confidence) * (wrong.sum() + 0.5) / (np.sum(1 - confidence) + 0.5)
    ends = _ends(confidence)
    trials = _trials(units)[ends]
    seen, expected = (trials * _running_mean(each, units)[ends] for each in (wrong, doubt))
    most = max_error * trials
    possible = (1 - max_error) ** trials <= LUCK + SLACK
    possible &= expected <= most - np.minimum(most / 2, 2 * np.sqrt(most))
    allowed = np.where(possible, special.bdtrik(LUCK, trials, max_error), 0) + SLACK
    start = np.argmin(np.where(possible, special.pdtrc(np.floor(allowed), expected), 2))
    passed = np.logical_and.accumulate((possible & (seen <= allowed))[start:])
    return float(confidence[ends[start:][passed]].min(initial=NEVER))


def usually_sure_from(confidence: np.ndarray, right: np.ndarray, units: np.ndarray) -> float:
    """The lowest confidence of a sure answer, where no error was asked for.

    It rests on the calibration, which takes far fewer labels than a test does. It rises where the
    held-out answers above it are wrong more than half as often as `USUAL_ERROR` allows.
    """
    order = np.argsort(-confidence, kind="stable")[: np.sum(confidence >= 1 - USUAL_ERROR)]
    errors, ends = _running_mean(~right[order], units[order]), _ends(confidence[order])
    passed = ends[(errors[ends] <= USUAL_ERROR / 2 + SLACK) & (ends + 1 >= _USUAL_EVIDENCE)]
    if len(order) - 1 in passed:
        return 1 - USUAL_ERROR
    return float(confidence[order][passed].min(initial=NEVER))


def _catches(
    rule: Rule, held: HeldOut, wanted: dict[int, float], names: Sequence[str]
) -> tuple[Catch, ...]:
    """Where an image has one class, one that an earlier class takes is missed for a later one."""
    found, taken = [], np.zeros(len(held.y), bool)
    for number, share in wanted.items():
        column, own = held.probabilities[:, number], rule.column(held.y, number) == 1
        threshold = reached_by(np.where(taken, -1, column)[own], share, held.units[own])
        if threshold < 0:
            raise InputError(
                f"The model cannot find {share:g} of {names[number]!r}, since the classes that "
                "were promised a recall before it take too many of its images. Ask for less."
            )
        found.append(Catch(number, threshold, share))
        taken |= (column >= threshold) & (not isinstance(rule, Tagging))
    return tuple(found)


def keeping(promises: Promises, rule: Rule, held: HeldOut, names: Sequence[str]) -> Rule:
    """Give the rule new thresholds for these promises about classes. Its other promises stay."""
    whole = held.whole()
    promises.require_labels(names, whole.y, whole.units)
    if promises.recall:
        old, wanted = {c.number: c.recall for c in rule.catches}, promises.numbered(names)
        # The classes keep their order, unless all of them are named again.
        wanted = wanted if old.keys() <= wanted.keys() else old | wanted
        rule = dataclasses.replace(rule, catches=_catches(rule, whole, wanted, names))
    return with_sure(
        dataclasses.replace(rule, max_error=promises.max_error or rule.max_error), held
    )


def with_sure(rule: Rule, held: HeldOut | None) -> Rule:
    """Give `rule` the confidence from which an answer is sure, for its error or the usual one."""
    if not held:
        return dataclasses.replace(rule, sure_from=1 - USUAL_ERROR)
    confidence = rule.confidence(held.probabilities)
    right = rule.right(rule.choose(held.probabilities), held.y)
    if rule.max_error:
        least = sure_from(confidence, right, held.units, rule.max_error)
    else:
        least = usually_sure_from(confidence, right, held.units)
    return dataclasses.replace(rule, sure_from=least)
