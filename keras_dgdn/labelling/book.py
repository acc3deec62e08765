"""The labels that a person gives, kept in a table that others may change at the same time."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

import filelock

from dgdn_runtime import InputError
from dgdn_runtime.storage import cache_folder
from keras_dgdn.data import label_rows, label_table, spreadsheet
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.label_table import Entry, LabelTable
from keras_dgdn.data.source import Source, as_path


def readable(source: Source) -> Source:
    """The source without its table, if that has no rows yet."""
    path = as_path(source.labels, "labels")
    rows = label_rows.read_rows(path, source.columns, Findings(), Findings())
    if path.exists() and path.stat().st_size and next(rows, None):
        return source
    plain = source.columns._replace(file=None, label=None, group=source.columns.group and None)
    return dataclasses.replace(source, labels=None, columns=plain)


def writable(source: Source, say: Callable[[str], None]) -> Source:
    """The source with a table that can be changed: its own, or else a new one beside that."""
    path = as_path(source.labels, "labels")
    new = path.with_name(f"{path.stem}-labels.csv")
    if not path.exists() or not path.stat().st_size:
        if path.suffix.lower() not in (".csv", ".txt"):
            raise InputError(f"Expected a name that ends in .csv for a new table. Found: {path}.")
        return source
    if label_table.can_be_changed(path, source.columns):
        return source
    say(f"{path} is in a form that cannot be written back, so the labels go to {new}.")
    if not new.exists():
        query = "SELECT name, label, grp, split FROM images WHERE origin NOT NULL ORDER BY name"
        catalogue = source.catalogue()
        rows = catalogue.db.execute(query)
        spreadsheet.write_csv(new, [("file", "label", "group", "split"), *rows])
    plain = source.columns._replace(file=None, label=None, group=None, encoding=None)
    return dataclasses.replace(source, labels=new, columns=plain)


class LabelBook:
    """Changes a table so that no label is lost. One thread at a time may call it.

    Attributes:
        restored: How many labels were put back since this was last set to 0.
    """

    def __init__(self, source: Source, catalogue: Catalogue) -> None:
        self._table = LabelTable(as_path(source.labels, "labels"), catalogue, source.columns)
        name = hashlib.sha256(bytes(self._table.path)).hexdigest()[:20]
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(cache_folder() / f"table-{name}.lock")
        self.restored = 0
        # For each image that was changed here, every entry that it has had, the present one last.
        self._history: dict[str, list[Entry]] = {}

    @property
    def path(self) -> Path:
        """The table's file."""
        return self._table.path

    def entries(self) -> dict[str, Entry]:
        """What the table holds now. It is a new dict only if anything has changed."""
        return self.change(lambda entries: {})

    def _lost(self) -> dict[str, Entry]:
        """A spreadsheet that was open all along saves the rows as they were when it read them."""
        now = self._table.entries
        stale = {
            name: had[-1]
            for name, had in self._history.items()
            if had[-1].label and now.get(name, Entry()) in set(had[:-1]) - {had[-1]}
        }
        self._history = {
            name: had
            for name, had in self._history.items()
            if name in stale or now.get(name, Entry()) == had[-1]
        }
        return stale

    def change(self, decide: Callable[[dict[str, Entry]], Mapping[str, Entry]]) -> dict[str, Entry]:
        """Write what `decide` makes of the present entries, and return them as they then are."""
        with self._lock:
            while True:
                lost = self._lost() if self._table.refresh() else {}
                before = self._table.entries | lost if lost else self._table.entries
                changes = decide(before)
                if not (lost or changes) or self._table.write(lost | dict(changes)):
                    break
        self.restored += len(lost)
        for name, entry in changes.items():
            self._history.setdefault(name, [before.get(name, Entry())]).append(entry)
        return self._table.entries
