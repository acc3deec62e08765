"""Merging a table that another program has saved with the labels of the journal, row by row.

A spreadsheet saves the table as it was when it was opened, with its user's changes. The journal
knows every version of the file, so the one that was opened can be found. A row that differs from
that version was changed on purpose, and any other row is merely stale.
"""

import dataclasses
from collections.abc import Mapping

from keras_dgdn.data.images import CHOSEN
from keras_dgdn.data.label_table import Entry
from keras_dgdn.data.names import class_key
from keras_dgdn.labelling.ledger import LabelLedger, difference, updated

Rows = Mapping[str, Entry]


@dataclasses.dataclass
class Merged:
    """What a save changes.

    Attributes:
        labels: The entries that are taken from the file.
        conflicts: For each image whose labels disagree, those that do not hold.
        stale: The images whose label the file lacks only because it is out of date.
    """

    labels: dict[str, Entry] = dataclasses.field(default_factory=dict)
    conflicts: dict[str, list[Entry] | None] = dataclasses.field(default_factory=dict)
    stale: list[str] = dataclasses.field(default_factory=list)

    def take(
        self, ledger: LabelLedger, name: str, holds: Entry, other: Entry | None = None
    ) -> None:
        """Let one entry hold. Any `other` is kept for the person to choose."""
        if holds != ledger.labels.get(name):
            self.labels[name] = holds
        earlier = ledger.conflicts.get(name, [])
        others = {each.label: each for each in [*earlier, *([other] if other else [])]}
        others.pop(holds.label, None)
        if list(others.values()) != earlier:
            self.conflicts[name] = list(others.values()) or None


def _edits(found: Entry | None, version: Entry | None) -> int:
    """How much typing makes one row of the other. Few people type in `picked`, so it counts 2."""
    one, other = found or Entry(), version or Entry()
    lacking = (found is None) != (version is None) and not one.label
    return lacking + (one.label != other.label) + 2 * (one.picked != other.picked)


def _likeliest_versions(ledger: LabelLedger, found: Rows, whole: bool) -> list[int]:
    """The numbers of the versions from which the least typing gives the file."""
    rows: dict[str, Entry | None] = {}
    edits, totals = 0, []
    for version in ledger.versions:
        for name, row in version.rows.items():
            if whole or name in found:
                edits += _edits(found.get(name), row) - _edits(found.get(name), rows.get(name))
            rows[name] = row
        totals.append(edits)
    least = min(totals, default=0)
    return [number for number, total in enumerate(totals) if total == least]


def _opened_version(ledger: LabelLedger, likeliest: list[int]) -> tuple[Rows, set[str]]:
    """The rows of the earliest of these versions, and the images on whose label they differ."""
    rows: dict[str, Entry | None] = {}
    for version in ledger.versions[: likeliest[0] + 1]:
        rows |= version.rows
    opened, later, unsure = updated({}, rows), dict[str, Entry | None](), set[str]()
    for number in range(likeliest[0] + 1, likeliest[-1] + 1):
        later |= ledger.versions[number].rows
        if number in likeliest:
            labels = ((name, (row or Entry()).label) for name, row in later.items())
            unsure |= {name for name, label in labels if label != opened.get(name, Entry()).label}
    return opened, unsure


def _perhaps_seen(ledger: LabelLedger, found: Rows, number: int, opened: Rows) -> set[str]:
    """The images whose later changes the file's author may have seen after all.

    A file that holds something which the page wrote after the `opened` version casts doubt on that
    version, and so on the staleness of every row that was written by then.
    """
    changed = {name for name, row in found.items() if row != opened.get(name)}
    written, seen = set[str](), set[str]()
    for version in ledger.versions[number + 1 :]:
        written.update(version.rows)
        traces = {n for n, row in version.rows.items() if n in changed and row == found[n]}
        if version.by_page and traces:
            changed -= traces
            seen |= written
            written = set()
    return seen


def _as_corrected(theirs: Entry, ours: Entry) -> Entry:
    """An image that a model chose stays so, whoever gives it another label."""
    chosen = theirs.label and not theirs.picked and ours.picked in CHOSEN
    return theirs._replace(picked=CHOSEN[0]) if chosen else theirs


def merge_table(ledger: LabelLedger, found: Rows, whole: bool = True) -> Merged:
    """Merge the rows of the table's file. Unless it is `whole`, a missing row says nothing."""
    likeliest = _likeliest_versions(ledger, found, whole) or [-1]
    opened, unsure = _opened_version(ledger, likeliest)
    doubted, merged = _perhaps_seen(ledger, found, likeliest[0], opened), Merged()
    for name in dict.fromkeys([*found, *(ledger.labels if whole else ())]):
        theirs, base, ours = found.get(name, Entry()), opened.get(name, Entry()), ledger.entry(name)
        if name not in ledger.touched:
            merged.take(ledger, name, theirs)
        elif theirs.label == ours.label:
            if theirs.picked not in ("", base.picked, ours.picked):
                merged.take(ledger, name, theirs)
        elif theirs.label != base.label:
            seen = ours.label == base.label and name not in unsure
            agreed = seen or class_key(ours.label) == class_key(theirs.label)
            if agreed or theirs.label:
                merged.take(ledger, name, _as_corrected(theirs, ours), None if agreed else ours)
            else:
                merged.take(ledger, name, ours, theirs)
        elif name in doubted or name in ledger.from_table:
            # The row may be stale, or changed back on purpose. A label holds rather than none.
            merged.take(ledger, name, *((theirs, ours) if theirs.label else (ours, theirs)))
        else:
            merged.stale.append(name)
    return merged


def merge_origin(ledger: LabelLedger, found: Rows) -> Merged:
    """Merge what has changed in a workbook, or any other source that the page never writes."""
    merged = Merged()
    for name, row in difference(ledger.origin, found).items():
        theirs, base, ours = row or Entry(), ledger.origin.get(name, Entry()), ledger.entry(name)
        if theirs.label in (base.label, ours.label):
            continue
        if ours.label == base.label:
            merged.take(ledger, name, _as_corrected(theirs, ours))
        elif ledger.origin and theirs.label:
            merged.take(ledger, name, _as_corrected(theirs, ours), ours)
        else:  # At the first reading, nothing says which of the two is the later.
            merged.take(ledger, name, ours, theirs)
    return merged


def rows_cut_off(ledger: LabelLedger, found: Rows, merged: Merged, last: str | None) -> int:
    """How many rows a file lacks that looks as if it were saved in part, or else 0.

    That is a file without its `last` row or without many, unless staleness explains it.
    """
    written = set[str]()  # The images whose first row the page added.
    for version in reversed(ledger.versions):
        (written.update if version.by_page else written.difference_update)(version.rows)
    gone = {
        name
        for name in ledger.rows.keys() - found.keys()
        if name not in written or name in merged.labels or name in merged.conflicts
    }
    return len(gone) if last in gone or len(gone) > max(2, len(ledger.rows) // 10) else 0
