"""The labels that a person gives, kept in a journal and in a table that others change too."""

import contextlib
import hashlib
import math
import threading
import time
from collections.abc import Iterator

import filelock

from dgdn_runtime import InputError
from dgdn_runtime.storage import cache_folder
from keras_dgdn.data import label_table
from keras_dgdn.data.label_table import Entry, LabelTable
from keras_dgdn.data.source import Source, as_path
from keras_dgdn.labelling import merging, origins
from keras_dgdn.labelling.journal import Journal, JournalLine
from keras_dgdn.labelling.ledger import LabelLedger, difference
from keras_dgdn.labelling.watching import WatchedFile
from keras_dgdn.labelling.wording import counted

# A file that another program has written is read once it has stayed the same for so long.
PATIENCE_SECONDS = 2.0
# A last row without a line break may be half written, though some programs end every file so.
_UNENDED_SECONDS = 20


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class LabelBook:
    """Each step goes to the journal first, and to the table as soon as that can be written.

    Several threads and several programs may use one table at a time.

    Attributes:
        source: The images, with the table that gets the labels.
        news: Sentences on what was done with the table without being asked.
        trouble: Why the table cannot be read or written at present, if so.
        is_cut: Whether that is because it looks as if it were saved in part.
    """

    def __init__(self, given: Source, patience: float = PATIENCE_SECONDS) -> None:
        path = as_path(given.labels, "labels")
        first = WatchedFile(path.resolve(), patience)
        first.wait()
        self._given, self.source = given, origins.writable(given)
        self.path = as_path(self.source.labels, "labels").resolve()
        self._origin = None if self.source is given else first
        self._file = WatchedFile(self.path, patience) if self._origin else first
        self._file.wait()
        self.catalogue = origins.readable(given).catalogue()
        images = {name for (name,) in self.catalogue.db.execute("SELECT name FROM images")}
        self.journal, self._ledger = (
            Journal(self.path),
            LabelLedger(images, given.columns.multi_label),
        )
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(cache_folder() / f"table-{_digest(bytes(self.path))}.lock")
        self._thread_lock = threading.RLock()
        self.news: list[str] = []
        self.trouble, self.is_cut = "", False
        self._table: LabelTable | None = None  # The last state of the file that was merged.
        self._refused: bytes | None = None  # A state of the file that could not be merged.
        self._retry_at = 0.0  # When that state is to be looked at again.
        self._followed: bytes | None = None  # The last state of the origin that was merged.
        self._other_cells: dict[str, dict[str, str]] = {}  # These wait to be written.
        self._begin()

    def _begin(self) -> None:
        with self._locked() as ledger:
            if not self._file.content and ledger.folder not in ("", self.catalogue.root):
                raise InputError(
                    f"{self.journal.path} holds labels for the folder {ledger.folder!r}, and its "
                    "table is gone. Delete it to start afresh, or choose another --labels."
                )
            if self._origin:
                self.news.append(
                    f"{self._origin.path.name} cannot be written back, so the labels go to "
                    f"{self.path.name}. Changes that you save in either file count."
                )
            if origins.lacks_labels(self._given):
                self.news.append(
                    "No column of your table is named for labels, so they go in a new one. If a "
                    "column holds labels already, start again with --label-column."
                )
            self._sync()
            if self.trouble and not ledger.versions:
                raise InputError(self.trouble)
            if not (self._origin or self.trouble):
                self._take_folders()

    def _take_folders(self) -> None:
        """Class folders label a table that starts without labels, and later their new images."""
        ledger = self._ledger
        if ledger.keys and not ledger.origin:
            return
        found = {
            name: entry
            for name, entry in origins.of_folders(self.source).items()
            if not ledger.origin or ledger.class_named(entry.label)
        }
        if count := self._merge_origin(found | ledger.origin):
            self.news.append(
                f"The folders' names gave {counted(count, 'label')}. "
                "If a folder is no class, remove that class with R."
            )
            self._sync()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[LabelLedger]:
        with self._thread_lock, self._lock:
            self._catch_up()
            yield self._ledger

    @contextlib.contextmanager
    def open(self) -> Iterator[LabelLedger]:
        """The present state, which nobody else changes until the block ends."""
        with self._locked() as ledger:
            self._sync()
            yield ledger

    def record(self, line: JournalLine) -> None:
        """Save a step of the person's. Call it inside `open`."""
        self._append(line)
        self._sync()

    def _catch_up(self) -> None:
        for line in self.journal.unread():
            self._ledger.apply(line)

    def _append(self, line: JournalLine) -> None:
        line.keys = self._ledger.keys_after(line)
        line.folder = "" if self._ledger.folder == self.catalogue.root else self.catalogue.root
        self.journal.append(line)
        self._catch_up()

    def _sync(self) -> None:
        """Merge what others have saved, and write what waits. A failure becomes the `trouble`."""
        try:
            if self._read_table():
                self.trouble, self.is_cut, self._retry_at = "", False, 0
                try:
                    self._read_origin()
                finally:
                    self._write_table()
        except PermissionError:
            self.trouble = (
                f"{self.path.name} is locked or read-only. If it is open in Excel, close it there."
            )
        except OSError as error:
            self.trouble = f"{self.path.name} cannot be written: {error.strerror}."
        except InputError as error:
            self.trouble = str(error)

    def _parsed(self, content: bytes | None) -> LabelTable:
        content = content or label_table.blank(self.source.columns)
        return LabelTable(self.path, content, self.catalogue, self.source.columns)

    def _read_table(self) -> bool:
        """Merge the file if it has changed. It is True if the file may now be written."""
        ledger, at_rest, content = self._ledger, self._file.look(), self._file.content
        if content and _digest(content) == ledger.digest:
            if not (self._table and self._table.content == content):
                self._table = self._parsed(content)
                self._merge_table(self._table)  # The folder's images may have changed since.
            return True
        if not at_rest or (content == self._refused and time.monotonic() < self._retry_at):
            return False
        if content is None or not (content or ledger.rows):
            return self._put_back()
        self._refused, self._retry_at, self.is_cut = content, math.inf, False
        table = self._parsed(content)
        if fault := self._fault_of(table) or "is empty" * (not content):
            self.trouble = f"{self.path.name} {fault}. If a program is still saving it, wait."
            self.is_cut = True
            return False
        self._merge_table(table)
        return True

    def _fault_of(self, table: LabelTable) -> str:
        """Why the file looks as if it were saved in part, if it does."""
        ledger = self._ledger
        merged = merging.merge_table(ledger, table.entries)
        last = next(reversed(self._table.entries if self._table else ledger.rows), None)
        if count := merging.rows_cut_off(ledger, table.entries, merged, last):
            return f"has lost {counted(count, 'row')}"
        if not (ledger.versions and table.without_torn_row(self._table)):
            return ""
        if ledger.rows.keys() <= table.entries.keys():
            if (left := _UNENDED_SECONDS - self._file.seconds_at_rest) <= 0:
                return ""
            self._retry_at = time.monotonic() + left
        return "seems to end in the middle of a row"

    def _merge_table(self, table: LabelTable, whole: bool = True) -> None:
        ledger, digest = self._ledger, _digest(table.content)
        rows = difference(ledger.rows, table.entries)
        if rows or digest != ledger.digest:
            merged = merging.merge_table(ledger, table.entries, whole)
            labels, conflicts = merged.labels, merged.conflicts
            # A row that is put back gets all its cells again, and not its label alone.
            for name in filter(ledger.rows.__contains__, merged.stale if whole else rows):
                if self._table and name not in table.entries:
                    self._other_cells[name] = self._table.cells_of(name)
            self._append(
                JournalLine(
                    by="table", labels=labels, conflicts=conflicts, rows=rows, digest=digest
                )
            )
            if stale := [name for name in merged.stale if name in rows]:
                self.news.append(
                    f"{self.path.name} was saved from an older copy. The page puts back its own "
                    f"later work on {counted(len(stale), 'image')}, such as {stale[0]}."
                )
        self._table = table

    def _put_back(self) -> bool:
        """Complete a file that is missing, empty or cut short."""
        earlier, content = self._table, self._file.content
        table = self._parsed(content) if content or not earlier else earlier
        if before_tear := content and table.without_torn_row(earlier):
            table = self._parsed(before_tear)
        if content is None and any(entry.label for entry in self._ledger.labels.values()):
            self.news.append(
                f"{self.path.name} was gone, and is written again from {self.journal.path.name}. "
                "To start afresh, end the page and delete both."
            )
        if not self._file.replace(table.content):
            return False
        self._merge_table(table, whole=False)
        return True

    def settle_cut(self, put_back: bool) -> None:
        """Put back the rows that the table has lost, or accept that they were deleted."""
        with self.open():
            if self.is_cut and self._file.content == self._refused:
                if put_back or not self._file.content:
                    self._put_back()
                else:
                    self._merge_table(self._parsed(self._file.content))
                self._sync()

    def _read_origin(self) -> None:
        origin = self._origin
        if origin and origin.look() and origin.content and origin.content != self._followed:
            entries, others = origins.of_table(self._given, origin.content, self.catalogue)
            self._merge_origin(entries)
            assert self._table
            for name, cells in others.items():
                if not cells.items() <= self._table.cells_of(name).items():
                    self._other_cells[name] = cells
            self._followed = origin.content

    def _merge_origin(self, found: dict[str, Entry]) -> int:
        """Merge these entries of the origin, and return how many labels that changed."""
        merged = merging.merge_origin(self._ledger, found)
        if changes := difference(self._ledger.origin, found):
            labels, conflicts = merged.labels, merged.conflicts
            self._append(
                JournalLine(by="origin", labels=labels, conflicts=conflicts, origin=changes)
            )
        return len(merged.labels)

    def _write_table(self) -> None:
        assert self._table
        if (waiting := self._ledger.waiting()) or self._other_cells:
            table = self._table.changed(waiting, self._other_cells)
            if self._file.replace(table.content):
                rows = difference(self._ledger.rows, table.entries)
                self._table, self._other_cells = table, {}
                self._append(JournalLine(by="page", rows=rows, digest=_digest(table.content)))

    @contextlib.contextmanager
    def kept_current(self) -> Iterator[None]:
        """Merge and write the table every second during the block, even with no page open."""
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(1):
                with contextlib.suppress(InputError, OSError), self.open():
                    pass  # The page's next request meets the same error, and shows it.

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()

    def close(self) -> list[str]:
        """Write what waits, and say what keeps the table from being ready to train on."""
        with contextlib.suppress(OSError):
            for file in filter(None, (self._origin, self._file)):
                file.wait()
        with self.open() as ledger:
            lines = [self.notice()] if self.trouble else []
            if count := len(ledger.conflicts):
                lines.append(f"Two labels disagree for {counted(count, 'image')}.")
        return lines and [*lines, "Run the same `dgdn label` again before you train."]

    def notice(self) -> str:
        """The `trouble`, and what becomes of the labels meanwhile. Call it inside `open`."""
        count = len(self._ledger.waiting())
        waits = f"{counted(count, 'label')} {'waits' if count == 1 else 'wait'}"
        return self.trouble and (
            f"{self.trouble} {waits if count else 'New labels wait'} safely in "
            f"{self.journal.path.name} until then."
        )
