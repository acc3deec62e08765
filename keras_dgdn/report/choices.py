"""The thresholds that a user could choose, each with its cost and its command."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule
from keras_dgdn.judging import promises, thresholds
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.judging.promises import Promises
from keras_dgdn.report.commands import command_line

_RECALLS, _ERRORS = (0.8, 0.9, 0.95, 0.99), (0.1, 0.05, 0.02, 0.01)
_FALSE_ALARMS = (0.2, 0.1, 0.05, 0.01, 0.001)


class Choice(NamedTuple):
    """A promised share, what comes with it, and its command. Without one, `refusal` says why."""

    share: float
    outcome: float | None = None
    command: str = ""
    refusal: str = ""


def _command(run: Path, flag: str, value: str) -> str:
    name = re.sub("^-", "./-", run.resolve().name)  # Such a name would be taken for a flag.
    return command_line(["dgdn", "thresholds", name, flag, value])


def _lacking(share: float, needed: int, count: int, what: str) -> Choice:
    return Choice(share, refusal=f"This takes {needed:,} held-out {what}, and there are {count:,}.")


def _counted(units: np.ndarray, what: str) -> tuple[int, str]:
    """How many groups these images come from, and the word for what was counted."""
    count = len(np.unique(units))
    return count, what if count == len(units) else f"{what} from different groups"


def false_alarms_of(held: HeldOut, rule: Rule, number: int) -> float:
    """The share of the other classes' held-out images that the rule gives to this class."""
    others, given = rule.column(held.y, number) == 0, rule.choose(held.probabilities)
    return float(rule.column(given, number)[others].sum() / max(others.sum(), 1))


def unsure_of(held: HeldOut, rule: Rule) -> float:
    """The share of the held-out images that the rule leaves to a person."""
    return float(np.mean(rule.confidence(held.probabilities) < rule.sure_from))


def for_recall(
    held: HeldOut, names: Sequence[str], rule: Rule, number: int, run: Path
) -> list[Choice]:
    """Shares of one class to find, beside the other promises. The outcome is the false alarms."""
    found, counted = [], _counted(held.units[rule.column(held.y, number) == 1], "labels of it")
    for share in _RECALLS:
        try:
            new = thresholds.keeping(Promises(((names[number], share),)), rule, held, names)
        except InputError as error:
            needed = promises.least_images(1 - share)
            lacking = _lacking(share, needed, *counted)
            found.append(lacking if needed > counted[0] else Choice(share, refusal=str(error)))
        else:
            command = _command(run, "--recall", f"{names[number]}={share}")
            found.append(Choice(share, false_alarms_of(held, new, number), command))
    return found


def for_error(held: HeldOut, names: Sequence[str], rule: Rule, run: Path) -> list[Choice]:
    """Errors of the sure answers. The outcome is the share that goes to a person."""
    count, what = _counted(held.units, "labels")
    return [
        _lacking(share, promises.least_sure(share), count, what)
        if promises.least_sure(share) > count
        else Choice(
            share,
            unsure_of(held, thresholds.keeping(Promises(max_error=share), rule, held, names)),
            _command(run, "--max-error", str(share)),
        )
        for share in _ERRORS
    ]


def for_novelty(decider: Decider, unusual: np.ndarray, run: Path) -> list[Choice]:
    """Shares of false alarms. The outcome is the share of any `unusual` scores that is missed."""
    count, what = _counted(decider.novelty_units, "images")
    return [
        _lacking(share, promises.least_images(share), count, what)
        if promises.least_images(share) > count
        else Choice(
            share,
            float(np.mean(unusual <= decider.novel_above(share))) if len(unusual) else None,
            _command(run, "--false-alarms", str(share)),
        )
        for share in _FALSE_ALARMS
    ]


def costs(held: HeldOut | None, names: Sequence[str], rule: Rule) -> dict[str, object]:
    """The `thresholds` of `metrics.json`: each promise, and what it costs."""
    recall = [
        {"name": names[n], "recall": share, "false_alarms": false_alarms_of(held, rule, n)}
        for n, _, share in rule.catches
        if held
    ]
    unsure = unsure_of(held, rule) if held and rule.doubts else None
    return {
        "recall": recall,
        "max_error": rule.max_error,
        "unsure": unsure,
        "false_alarms": rule.false_alarms,
    }


def describe(found: dict) -> list[str]:
    """`costs`' result, in a sentence for each promise."""
    lines = [
        f"To find {100 * each['recall']:g}% of {each['name']!r}, the model also gives that class "
        f"to about {each['false_alarms']:.0%} of the other images."
        for each in found["recall"]
    ]
    if found["max_error"]:
        lines.append(
            f"To keep the sure answers' error within {100 * found['max_error']:g}%, about "
            f"{found['unsure']:.0%} of the images go to a person, and so does any novel one."
            + " More labels may make some answers sure."
            * (found["unsure"] == 1)
        )
    elif found["unsure"] is not None:
        lines.append(
            f"At most {thresholds.USUAL_ERROR:.0%} of the sure answers will be wrong. About "
            f"{found['unsure']:.0%} of the images are not sure, and go to a person."
            + " More labels may make some answers sure."
            * (found["unsure"] == 1)
        )
    if found["false_alarms"]:
        lines.append(
            f"At most {100 * found['false_alarms']:g}% of the images that are like the training "
            "images will be flagged as novel."
        )
    return lines
