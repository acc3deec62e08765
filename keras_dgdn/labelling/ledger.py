"""What the journal's steps add up to."""

import collections
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple, TypeVar

from keras_dgdn.data import names, tags
from keras_dgdn.data.label_table import Entry
from keras_dgdn.labelling.journal import JournalLine

# The keys that classes get, in this order. The page has other uses for the letters left out.
CLASS_KEYS = "1234567890abdefijmotvxy"
SKIPPED, CHECKED = "skipped", "checked"
Value = TypeVar("Value")


class Undoable(NamedTuple):
    """A step of the person's, and a step that would put back all that it changed."""

    done: JournalLine
    before: JournalLine


class TableVersion(NamedTuple):
    """How the table's file changed at one save, and whether the page made that save."""

    rows: dict[str, Entry | None]
    by_page: bool


def difference(old: Mapping[str, Value], new: Mapping[str, Value]) -> dict[str, Value | None]:
    """The items that make `new` of `old`, with None for one to take away."""
    changed: dict[str, Value | None] = {name: None for name in old if name not in new}
    return changed | {name: value for name, value in new.items() if old.get(name) != value}


def updated(old: Mapping[str, Value], changes: Mapping[str, Value | None]) -> dict[str, Value]:
    """A copy of `old` with the changes that `difference` gives."""
    new = dict(old)
    _update(new, changes)
    return new


def _update(state: dict[str, Value], changes: Mapping[str, Value | None]) -> None:
    for name, value in changes.items():
        if value is None:
            state.pop(name, None)
        else:
            state[name] = value


class LabelLedger:
    """The present state of the labelling. It leaves out images that are not among `images`.

    Attributes:
        number: The number of the last step.
        labels: Each image's entry, in the order in which the images got their labels.
        marks: As `JournalLine` describes them, and likewise `keys` and `conflicts`.
        rows: What the table's file held when it was last read or written.
        versions: Every state that the table's file has had, from the first on.
        origin: What the workbook or the class folders held when they were last read.
        touched: The images whose entry has ever come from elsewhere than the table.
        from_table: The images whose present entry came from the table.
        undoable: The person's steps that are not undone, by their numbers.
    """

    def __init__(self, images: Container[str], multi_label: bool) -> None:
        self._images, self.multi_label = images, multi_label
        self.number, self.digest, self.folder = 0, "", ""
        self.labels: dict[str, Entry] = {}
        self.marks: dict[str, str] = {}
        self.keys: dict[str, str] = {}
        self.conflicts: dict[str, list[Entry]] = {}
        self.rows: dict[str, Entry] = {}
        self.origin: dict[str, Entry] = {}
        self.versions: list[TableVersion] = []
        self.touched, self.from_table = set[str](), set[str]()
        self.undoable: dict[int, Undoable] = {}

    def _ours(self, changes: Mapping[str, Value]) -> dict[str, Value]:
        return {name: value for name, value in changes.items() if name in self._images}

    def apply(self, line: JournalLine) -> None:
        """Take in the journal's next step."""
        labels = self._ours(line.labels)
        if line.undoes:
            self.undoable.pop(line.undoes, None)
        elif line.by == "person":
            before = JournalLine.model_construct(
                by="person",
                labels={name: self.entry(name) for name in labels},
                marks={name: self.marks.get(name) for name in line.marks},
                keys={name: self.keys.get(name) for name in line.keys},
                conflicts={name: self.conflicts.get(name) for name in line.conflicts},
            )
            self.undoable[line.number] = Undoable(line, before)
        if line.by == "table":
            self.from_table.update(labels)
        else:
            self.from_table.difference_update(labels)
            self.touched.update(labels)
        if line.digest:
            self.versions.append(TableVersion(self._ours(line.rows), line.by == "page"))
        for name in (name for name in labels if not self.entry(name).label):
            self.labels.pop(name, None)
        self.labels.update(labels)
        _update(self.keys, line.keys)
        _update(self.marks, self._ours(line.marks))
        _update(self.conflicts, self._ours(line.conflicts))
        _update(self.rows, self._ours(line.rows))
        _update(self.origin, self._ours(line.origin))
        self.number, self.digest = line.number, line.digest or self.digest
        self.folder = line.folder or self.folder

    def entry(self, name: str) -> Entry:
        """An image's entry, which is empty if nothing is known of it."""
        return self.labels.get(name, Entry())

    def waiting(self) -> dict[str, Entry]:
        """The entries that the table's file does not hold yet."""
        rows, empty = self.rows, Entry()
        return {name: own for name, own in self.labels.items() if own != rows.get(name, empty)}

    def parts(self, label: str) -> list[str]:
        """The classes that a label names. With several labels, some may be marked as unknown."""
        return tags.split(label) if self.multi_label else [label] * bool(label)

    def classes_of(self, label: str) -> list[str]:
        """The classes that a label gives, as the list of classes spells them."""
        parts = (part for part in self.parts(label) if not part.endswith(tags.UNKNOWN))
        return [self.class_named(part) or part for part in parts]

    def class_named(self, typed: str) -> str | None:
        """The class with this name, whatever its case and spacing."""
        if typed in self.keys:
            return typed
        return next((n for n in self.keys if names.class_key(n) == names.class_key(typed)), None)

    def classes(self) -> dict[str, int]:
        """Each class with its number of labels, in the order of their keys."""
        places = {key: place for place, key in enumerate([*CLASS_KEYS, ""])}
        order = sorted(self.keys, key=lambda n: (places[self.keys[n]], names.class_order(n)))
        counts = dict.fromkeys(order, 0)
        for label, count in collections.Counter(e.label for e in self.labels.values()).items():
            for name in self.classes_of(label):
                counts[name] = counts.get(name, 0) + count
        return counts

    def keys_after(self, line: JournalLine) -> dict[str, str | None]:
        """The step's changes to the keys, with one for each class that its labels would need."""
        keys = {name: key for name, key in self.keys.items() if name not in line.keys}
        keyless = []
        for name, key in line.keys.items():
            if key and key not in keys.values():
                keys[name] = key
            elif key is not None:
                keyless.append(name)
        known = set(map(names.class_key, [*keys, *keyless]))
        for name in self._in_use((self.labels | line.labels).values()):
            if names.class_key(name) not in known:
                known.add(names.class_key(name))
                keyless.append(name)
        # A hand may still reach for the key of a merged or removed class, so such keys come last.
        retired = {key for step in self.undoable.values() for key in step.before.keys.values()}
        free = sorted(
            (key for key in CLASS_KEYS if key not in keys.values()), key=retired.__contains__
        )
        for name in keyless:
            keys[name] = free.pop(0) if free else ""
        return difference(self.keys, keys)

    def _in_use(self, entries: Iterable[Entry]) -> list[str]:
        labels = dict.fromkeys(entry.label for entry in entries)
        parts = (part.removesuffix(tags.UNKNOWN) for label in labels for part in self.parts(label))
        return sorted(map(names.tidy, parts), key=names.class_order)
