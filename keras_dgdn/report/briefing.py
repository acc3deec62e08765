"""What a classifier's figures mean for whoever must decide whether to use it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.data.names import NORMAL, key
from keras_dgdn.judging import scores
from keras_dgdn.report.basis import Scored


class Figure(NamedTuple):
    """A count in a hundred, its 95% interval, the words around it, and the images behind it."""

    before: str
    share: float
    after: str
    interval: list[float]
    images: int


def good_class(names: Sequence[str]) -> int | None:
    """The class whose name says that nothing is wrong, if just one does."""
    found = [number for number, name in enumerate(names) if key(name) in NORMAL]
    return found[0] if len(found) == 1 else None


def sought(found: dict[str, Any], rule: Rule) -> list[int]:
    """The classes that matter most first: those with a threshold, and then the most missed."""
    rows = found["classes"]
    good = good_class([row["name"] for row in rows])
    others = [n for n, row in enumerate(rows) if row["images"] and n != good]
    others.sort(key=lambda n: rows[n]["images" if len(rows) == 2 else "recall"])
    return list(dict.fromkeys([*(each.number for each in rule.catches), *others]))


def figures(
    held: Scored, rule: Rule, names: Sequence[str], first: int | None, worth: float
) -> list[Figure]:
    """The misses and the false alarms: of all defects if a class is good, or else of `first`."""
    guesses = rule.choose(held.probabilities)
    if (good := good_class(names)) is not None and not isinstance(rule, Tagging):
        wanted, flagged = held.y != good, guesses != good
        words = [("defects", "will be missed"), (f"{names[good]} parts", "will be rejected")]
    elif first is not None:
        wanted, given = (rule.column(each, first) for each in (held.y, guesses))
        flagged, name = given == 1, names[first]
        words = [(f"images of {name}", "will be missed"), ("others", f"will be taken for {name}")]
    else:
        return []
    found, wrong, units = [], flagged != wanted, held.units
    for (what, verb), own in zip(words, (wanted == 1, wanted == 0), strict=True):
        if own.any():
            interval = scores.interval_of(wrong[own], units[own], worth)
            found.append(Figure(f"Of 100 {what}", wrong[own].mean(), verb, interval, own.sum()))
    return found


def against_guessing(found: dict[str, Any], rule: Rule) -> str:
    """How the error compares with that of always giving the commonest class."""
    name = max(found["classes"], key=lambda row: row["images"])["name"]
    always = "the same" if isinstance(rule, Tagging) else repr(name)
    text = f"Always answering {always} would be wrong for {found['commonest_error']:.1%}"
    if rule.catches:
        return f"{text}, and would miss every image of another class."
    if found["error"] >= found["commonest_error"]:
        return f"{text}, so the model makes no fewer mistakes than that."
    if found["interval"][1] >= found["commonest_error"]:
        return f"{text}. The model seems better, but that may be chance."
    return f"{text}, so the model is clearly better than guessing."


def next_step(found: dict[str, Any], shown: list[Figure], rule: Rule, on_backbone: bool) -> str:
    """The one thing that is most worth doing now."""
    fewest = min(found["classes"], key=lambda row: row["images"])
    if found["interval"][1] >= found["commonest_error"] > 0 and not rule.catches:
        other = "a larger --size" if on_backbone else "a --backbone"
        return f"Do not rely on this model yet. Label more images, or train with {other}."
    if shown and np.ptp(shown[0].interval) > 0.3:
        more = math.ceil(shown[0].images * ((np.ptp(shown[0].interval) / 0.2) ** 2 - 1))
        return (
            f"Label about {more:,} more of the images that must not be missed, picked at random, "
            f"to know this within ten in a hundred. The class {fewest['name']!r} has the fewest."
        )
    if not (rule.catches or rule.max_error):
        return "Choose from the thresholds below how much may be missed, and run that command."
    return "Try the model beside a person, and watch the share of novel images that it reports."
