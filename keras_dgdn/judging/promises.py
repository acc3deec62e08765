"""What a user asks of a model's thresholds, checked before any work is done."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule
from keras_dgdn.data.names import key
from keras_dgdn.options import Options

# Products such as 0.1 × 30 must count as the whole numbers that they stand for.
SLACK = 1e-9
# An error is taken as shown if a model that errs more would look as good with at most this chance.
LUCK = 0.2


def _share(given: Any, flag: str, example: str) -> float:
    """A number between 0 and 1, which may be typed as 0.95, 0,95 or 95%."""
    share = given
    if isinstance(given, str):
        text = given.strip().replace(",", ".")
        try:
            share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            share = None
    if isinstance(share, numbers.Real) and 0 < float(share) < 1:
        return float(share)
    raise InputError(
        f"Expected a share above 0 and below 1 for {flag}, as in `{flag} {example}`. "
        f"Found: {given!r}."
    )


def _recalls(given: Any) -> tuple[tuple[str, float], ...]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = given if isinstance(given, list | tuple) else [given]
        pairs = [str(text).rpartition("=")[::2] for text in texts]
        if not all(name for name, _ in pairs):
            raise InputError(
                f"Expected a class and a share, as in `--recall defect=0.95`. Found: {given!r}."
            )
    return tuple((str(name), _share(share, "--recall", "defect=0.95")) for name, share in pairs)


def least_images(missed: float) -> int:
    """How many held-out images it takes to promise that at most this share of new ones fails."""
    return math.ceil(1 / missed - 1 - SLACK)


def least_sure(max_error: float) -> int:
    """How many sure answers without a mistake it takes to promise this error."""
    return math.ceil(math.log(LUCK) / math.log1p(-max_error) - SLACK)


def groups_of(number: int, y: np.ndarray, units: np.ndarray) -> tuple[int, int]:
    """How many groups have a label of this class, and how many labels they have."""
    own = units[y == number if y.ndim == 1 else y[:, number] == 1]
    return len(np.unique(own)), len(own)


def _in_groups(groups: int, images: int) -> str:
    return (
        f"The images of one group count as one, and these {images:,} come from {groups:,} "
        f"group{'s' * (groups != 1)}."
    )


@dataclasses.dataclass(frozen=True)
class Promises:
    """The share of some classes to find, the error of sure answers, and novelty's false alarms."""

    recall: tuple[tuple[str, float], ...] = ()
    max_error: float | None = None
    false_alarms: float | None = None

    @classmethod
    def check(cls, recall: Any, max_error: Any, false_alarms: Any) -> "Promises":
        """Read the promises from the keywords of these names, each of which may be None."""
        return cls(
            () if recall is None else _recalls(recall),
            None if max_error is None else _share(max_error, "--max-error", "0.02"),
            None if false_alarms is None else _share(false_alarms, "--false-alarms", "0.01"),
        )

    @classmethod
    def of(cls, options: Options) -> "Promises":
        """Give the promises among a command's options."""
        return cls.check(options.recall, options.max_error, options.false_alarms)

    @classmethod
    def made_by(cls, rule: Rule | None, names: Sequence[str]) -> "Promises":
        """Give the promises that a model with these thresholds and classes makes."""
        rule = rule or Rule()
        recall = tuple((names[each.number], each.recall) for each in rule.catches)
        return cls(recall, rule.max_error, rule.false_alarms)

    @property
    def need_labels(self) -> bool:
        """Whether any is about classes."""
        return bool(self.recall or self.max_error)

    def require_no_classes(self) -> None:
        """Refuse those that a model without classes cannot keep."""
        if self.need_labels:
            raise InputError(
                "Expected a model with two or more classes for --recall and --max-error. For one "
                "that flags unusual images, --false-alarms sets the threshold."
            )

    def numbered(self, names: Sequence[str]) -> dict[int, float]:
        """The recall for each class's number, in the order in which they were asked for."""
        places = {key(name): number for number, name in enumerate(names)}
        found: dict[int, float] = {}
        for name, share in self.recall:
            number = names.index(name) if name in names else places.get(key(name))
            if number is None:
                raise InputError(
                    f"Expected --recall to name one of {list(names[:20])}. Found: {name!r}."
                )
            if number in found:
                raise InputError(f"Expected one --recall for the class {name!r}. Found two.")
            found[number] = share
        return found

    def require_labels(self, names: Sequence[str], y: np.ndarray, units: np.ndarray) -> None:
        """Refuse what these held-out labels are too few for. Those of a group count as one."""
        for number, share in self.numbered(names).items():
            count, labels = groups_of(number, y, units)
            if count < (needed := least_images(1 - share)):
                most = math.floor(100 * count / (count + 1)) / 100
                lack = (
                    f", and it has {count:,}. Label {needed - count:,} more of its images"
                    if count == labels
                    else f". {_in_groups(count, labels)} Label it in {needed - count:,} more groups"
                )
                raise InputError(
                    f"To promise a recall of {share:g}, the class {names[number]!r} needs "
                    f"{needed:,} held-out labels{lack}"
                    f"{f', or ask for {most:g} or less' if count else ''}."
                )
        count = len(np.unique(units))
        if self.max_error and count < (needed := least_sure(self.max_error)):
            lack = (
                f", and there are {count:,}. Label {needed - count:,} more images"
                if count == len(y)
                else f". {_in_groups(count, len(y))} Label {needed - count:,} more groups"
            )
            raise InputError(
                f"To promise an error of {self.max_error:g} takes at least {needed:,} held-out "
                f"labels{lack}, or allow a larger error."
            )

    def require_images(self, units: np.ndarray) -> None:
        """Refuse a share of false alarms that held-out images in these groups are too few for."""
        count = len(np.unique(units))
        if self.false_alarms and count < (needed := least_images(self.false_alarms)):
            lack = (
                f", and there are {count:,}. Add images"
                if count == len(units)
                else f". {_in_groups(count, len(units))} Add images of other groups"
            )
            raise InputError(
                f"To promise false alarms for {self.false_alarms:g} of the images takes "
                f"{needed:,} held-out images{lack}, which need no labels, or allow more false "
                "alarms."
            )
