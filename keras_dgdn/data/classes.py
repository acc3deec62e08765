"""From the labels as they were typed to a list of classes."""

import collections
import re
from collections.abc import Iterable

from dgdn_runtime import InputError
from keras_dgdn.data import names
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.images import MAX_CLASSES

# These may be classes, or may stand for no label.
_DOUBTFUL = ("na", "n/a", "none", "null", "?", "-", "-1")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.I)
_MANY = 20
# Headers that speak for classes, and for measurements.
_OF_CLASSES = re.compile(r"label|class|categor|choice|tag|code|type|kind|species|id\b|target", re.I)
_MEASURED = re.compile(r"count|\bage\b|weight|length|size|area|score", re.I)


def name_classes(
    typed: Iterable[tuple[str, int]], given: list[str] | None, notes: Findings
) -> tuple[list[str], dict[str, int]]:
    """The classes, `given` or those in use, and each label's number. Labels come with counts."""
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for label, count in typed:
        spellings[label if given else names.class_key(label)][label] += count
        if len(spellings) > MAX_CLASSES:
            raise InputError(
                f"Expected at most {MAX_CLASSES:,} classes. Found more, such as {label!r}. Is "
                "the label column the right one?"
            )
    chosen = {
        key: key if key.isdecimal() and len(seen) > 1 else names.tidy(seen.most_common(1)[0][0])
        for key, seen in spellings.items()
    }
    ordered = given or sorted(chosen.values(), key=names.class_order)
    places = {name: number for number, name in enumerate(ordered)}
    numbers: dict[str, int] = {}
    for key, seen in spellings.items():
        numbers |= dict.fromkeys(seen, places[key if given else chosen[key]])
        if len(seen) > 1:
            notes.add("classes", f"{sorted(seen)} are one class, {chosen[key]!r}.")
    for group in names.look_alikes([name for name in ordered if not _NUMBER.fullmatch(name)]):
        notes.add("classes", f"{group} look alike, but are separate classes.")
    for name in (name for name in ordered if names.key(name) in _DOUBTFUL):
        notes.add("classes", f"{name!r} is a class. For no label, leave the cell empty.")
    return ordered, numbers


def check_not_measured(header: str, cells: Iterable[str], notes: Findings) -> None:
    """Refuse a table's column of labels if it plainly holds measurements."""
    typed = collections.Counter(filter(None, cells))
    numbers = {float(text.replace(",", ".")) for text in typed if _NUMBER.fullmatch(text)}
    if len(numbers) < max(5, 0.9 * len(set(map(names.class_key, typed)))):
        return
    many, seldom = len(numbers) > _MANY, 2 * len(numbers) > sum(typed.values())
    whole = all(number.is_integer() for number in numbers)
    measured = bool(_MEASURED.search(header))
    if whole and not measured and max(numbers) - min(numbers) < len(numbers) and min(numbers) <= 1:
        return  # These count the classes off.
    message = (
        f"The labels look like measurements and not like classes: they are {len(numbers):,} "
        f"different numbers, from {min(numbers):g} to {max(numbers):g}. To learn them as numbers, "
        f"pass --number-column {header.strip()!r}. Otherwise name another --label-column."
    )
    if (many and (seldom or not _OF_CLASSES.search(header))) if whole else (many or seldom):
        raise InputError(message)
    if many or measured:
        notes.add("classes", message)
