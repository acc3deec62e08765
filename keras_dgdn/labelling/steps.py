"""What each of a person's actions changes. Each function gives a line for the journal."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from dgdn_runtime import InputError
from keras_dgdn.data import names, tags
from keras_dgdn.data.images import AT_RANDOM, CHOSEN
from keras_dgdn.data.label_table import Entry
from keras_dgdn.labelling.journal import JournalLine
from keras_dgdn.labelling.ledger import CHECKED, SKIPPED, LabelLedger, Undoable
from keras_dgdn.labelling.wording import counted

BY_MODEL, GUESS = CHOSEN
_LONGEST_NAME = 100


class GivenLabel(NamedTuple):
    """A person's answer for an image. It is refused unless the label still is what it `was`.

    Attributes:
        classes: The image's classes, or None to take its label away.
        accepted: Whether these are the model's guess, which the person did not change.
    """

    name: str
    was: str
    classes: Sequence[str] | None
    accepted: bool = False


class UndoRefusedError(InputError):
    """All that a step changed has been changed again since."""


def _fit_name(typed: str) -> str:
    name = names.tidy(typed)
    reserved = names.is_missing(name) or name == tags.NONE or name.endswith(tags.UNKNOWN)
    unfit = reserved or tags.listed(name) is not None or not name.isprintable()
    if unfit or not 0 < len(name) <= _LONGEST_NAME:
        raise InputError(
            f"Expected a class's name, of up to {_LONGEST_NAME} characters. Found "
            f"{name[:40]!r}, which a table could not hold as one."
        )
    return name


def _known(ledger: LabelLedger, typed: str) -> str:
    if (name := ledger.class_named(typed)) is None:
        raise InputError(f"There is no class {typed!r:.60} any more, so nothing was changed.")
    return name


def _check_unchanged(ledger: LabelLedger, name: str, *expected: str) -> None:
    if (label := ledger.entry(name).label) not in expected:
        now = f"labeled {label!r}" if label else "cleared of its label"
        raise InputError(f"{name} was meanwhile {now} elsewhere, so nothing was changed.")


def _subject(images: Sequence[str]) -> str:
    return images[0] if len(images) == 1 else counted(len(images), "image")


def _relabeled(ledger: LabelLedger, did: str, labels: dict[str, Entry]) -> JournalLine:
    """A person's own word on an image ends its being skipped or in conflict."""
    marks = dict.fromkeys(labels.keys() & ledger.marks.keys())
    conflicts = dict.fromkeys(labels.keys() & ledger.conflicts.keys())
    return JournalLine(by="person", did=did, labels=labels, marks=marks, conflicts=conflicts)


def _picked(before: Entry, answer: GivenLabel, drawn: bool) -> str:
    """Only a label that was given to a drawn image, with no guess in sight, is `random`."""
    if answer.accepted:
        return GUESS
    if before.label:
        return BY_MODEL if before.picked == GUESS else before.picked
    return AT_RANDOM if drawn else BY_MODEL


def give(
    ledger: LabelLedger, answers: Sequence[GivenLabel], drawn: Container[str], new_class: str = ""
) -> JournalLine:
    """Label some images, all or none. `drawn` are those that are set aside for the random draw."""
    added = _fit_name(new_class) if new_class and not ledger.class_named(new_class) else None
    labels = {}
    for answer in answers:
        before, entry = ledger.entry(answer.name), Entry()
        if answer.classes is not None:
            if not (ledger.multi_label or len(answer.classes) == 1):
                raise InputError("Expected one class. For several, pass --multi-label.")
            classes = [
                added if added and typed == new_class else _known(ledger, typed)
                for typed in answer.classes
            ]
            # The classes that the table calls unknown stay so, until the person gives them.
            classes += [
                part
                for part in ledger.parts(before.label)
                if ledger.multi_label
                and part.endswith(tags.UNKNOWN)
                and ledger.class_named(part.removesuffix(tags.UNKNOWN)) not in classes
            ]
            label = tags.spell(classes) if ledger.multi_label else classes[0]
            entry = Entry(label, _picked(before, answer, answer.name in drawn))
        _check_unchanged(ledger, answer.name, answer.was, entry.label)
        repeated = before.label == entry.label and (answer.accepted or answer.was != entry.label)
        labels[answer.name] = before if repeated else entry
    given = {entry.label for entry in labels.values()}
    if not labels:
        did = f"Added the class {added or new_class}"
    elif given == {""}:
        did = f"Removed the label of {_subject(list(labels))}"
    else:
        did = f"Labeled {_subject(list(labels))}" + f" as {min(given)}" * (len(given) == 1)
    line = _relabeled(ledger, did, labels)
    line.keys = {added: ""} if added else {}
    return line


def mark(images: Sequence[str], word: str | None) -> JournalLine:
    """Mark images as skipped or their labels as checked, or with None take the mark away."""
    verb = {SKIPPED: "Skipped", CHECKED: "Checked", None: "Brought back"}[word]
    return JournalLine(
        by="person", did=f"{verb} {_subject(images)}", marks=dict.fromkeys(images, word)
    )


def resolve(ledger: LabelLedger, name: str, was: str, label: str) -> JournalLine:
    """End a conflict in favour of one of its labels."""
    _check_unchanged(ledger, name, was)
    rivals = {each.label: each for each in [*ledger.conflicts.get(name, []), ledger.entry(name)]}
    if label not in rivals:
        raise InputError(f"The conflict about {name} was meanwhile settled elsewhere.")
    return _relabeled(ledger, f"Chose {label or 'no label'} for {name}", {name: rivals[label]})


def _with_class_replaced(ledger: LabelLedger, did: str, old: str, new: str | None) -> JournalLine:
    def replaced(entry: Entry) -> Entry:
        parts = []
        for part in ledger.parts(entry.label):
            bare = part.removesuffix(tags.UNKNOWN)
            if names.class_key(bare) != names.class_key(old):
                parts.append(part)
            elif new:
                parts.append(new + part[len(bare) :])
        if parts == ledger.parts(entry.label):
            return entry
        # Where a merge joins a class that applies with one that is unknown, it applies.
        parts = [
            p for p in parts if p == (bare := p.removesuffix(tags.UNKNOWN)) or bare not in parts
        ]
        label = tags.spell(parts) if ledger.multi_label else "".join(parts)
        return Entry(label, entry.picked) if parts else Entry()

    labels = {name: own for name, e in ledger.labels.items() if (own := replaced(e)) != e}
    conflicts: dict[str, list[Entry] | None] = {}
    for name, others in ledger.conflicts.items():
        holds = replaced(ledger.entry(name)).label
        if (left := [own for e in others if (own := replaced(e)).label != holds]) != others:
            conflicts[name] = left or None
    return JournalLine(by="person", did=did, labels=labels, conflicts=conflicts, keys={old: None})


def rename(ledger: LabelLedger, old: str, typed: str) -> JournalLine:
    """Give a class another name, and keep its key. The name of another class merges the two."""
    old, new = _known(ledger, old), _fit_name(typed)
    if (other := ledger.class_named(new)) not in (None, old):
        return _with_class_replaced(ledger, f"Merged {old} into {other}", old, other)
    line = _with_class_replaced(ledger, f"Renamed {old} to {new}", old, new)
    line.keys[new] = ledger.keys[old]
    return line


def remove_class(ledger: LabelLedger, name: str) -> JournalLine:
    """Take a class away. An image that has no other becomes unlabeled."""
    name = _known(ledger, name)
    return _with_class_replaced(ledger, f"Removed the class {name}", name, None)


def last_step(ledger: LabelLedger, belongs: Callable[[JournalLine], bool]) -> Undoable | None:
    """The person's latest step that is not undone, among those that `belongs` accepts."""
    return next((each for each in reversed(ledger.undoable.values()) if belongs(each.done)), None)


def undo(ledger: LabelLedger, step: Undoable, pass_over: bool = False) -> JournalLine:
    """Take a step back, but for the labels that have changed again since.

    If all of them have, it is refused and stays the next to undo, unless it is to be passed over.
    """
    done, before = step
    changed = {n for n in before.labels if ledger.entry(n).label != done.labels[n].label}
    if changed and len(changed) == len(before.labels):
        if pass_over:
            return JournalLine(by="person", did=f"Passed over: {done.did}", undoes=done.number)
        raise UndoRefusedError(
            f"Nothing was undone. The last step was “{done.did}”, and that has been changed "
            "elsewhere since."
        )
    left = f", but for {_subject(sorted(changed))}, changed elsewhere since" if changed else ""
    return JournalLine(
        by="person",
        did=f"Undone: {done.did}{left}",
        undoes=done.number,
        labels={name: own for name, own in before.labels.items() if name not in changed},
        marks={name: own for name, own in before.marks.items() if name not in changed},
        conflicts={name: own for name, own in before.conflicts.items() if name not in changed},
        # A class that is still in use keeps its key, unless the class before it needs that back.
        keys={
            name: key
            for name, key in before.keys.items()
            if key is not None or not _stays(ledger, step, name, changed)
        },
    )


def _stays(ledger: LabelLedger, step: Undoable, name: str, changed: set[str]) -> bool:
    """Whether a class that a step added keeps its key when the step is undone."""
    if ledger.keys.get(name) in step.before.keys.values():
        return False
    kept = {e.label for n, e in ledger.labels.items() if n in changed or n not in step.done.labels}
    return any(name in ledger.classes_of(label) for label in kept)
