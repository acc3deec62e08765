"""Whatever happens in whatever order, no confirmed label is lost and none is invented."""

import collections
import contextlib
import itertools
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from labelling.desk import Desk, Sheet, write_folder

from dgdn_runtime import InputError
from keras_dgdn.labelling import steps

NAMES = [f"{number:03}.png" for number in range(6)]
images, classes, either = st.sampled_from(NAMES), st.sampled_from("abc"), st.sampled_from([0, 1])
no_save_under_way = precondition(lambda self: self.saving is None)


class Labelling(RuleBasedStateMachine):
    """Two tabs and two spreadsheets work on one table.

    Attributes:
        owed: For each image, the labels that must hold or be shown as a conflict. Only someone who
            has seen a label can end that debt, by giving another.
        given: Every label that anyone has given to each image.
    """

    @initialize(own=st.sets(images))
    def begin(self, own):
        self.folder = Path(tempfile.mkdtemp())
        self.table, self.saving, self.typed = self.folder / "t.csv", None, itertools.count()
        write_folder(self.folder / "in", len(NAMES))
        if own:
            self.table.write_text("file,label\n" + "".join(f"{n},own\n" for n in sorted(own)))
        self.desks, self.sheets = [Desk(self.folder), Desk(self.folder)], [None, None]
        self.shown = [self.desks[0].labels()] * 2
        self.owed, self.given = collections.defaultdict(set), collections.defaultdict(set)
        self.history = []
        for name in own:
            self.given[name].add("own")

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def confirmed(self, tab, labels, undoable=True):
        """The page has said that these labels are saved."""
        if undoable:
            self.history.append({name: self.holding.get(name, "") for name in labels})
        for name, label in labels.items():
            self.owed[name] = {label} - {""}
            self.given[name].add(label)
            if self.saving:  # The person may have seen what was typed, and chosen otherwise.
                self.saving[1].pop(name, None)
        self.shown[tab] = self.desks[tab].labels()

    @rule(tab=either, name=images, label=st.sampled_from(["a", "b", "c", ""]), guess=st.booleans())
    def label(self, tab, name, label, guess):
        was = self.shown[tab].get(name, "")
        try:
            self.desks[tab].give(name, *filter(None, [label]), accepted=guess, was=was)
        except InputError:
            assert self.holding.get(name, "") != was
            self.shown[tab] = self.holding
        else:
            self.confirmed(tab, {name: label})

    @precondition(lambda self: set(self.holding.values()) & set("abc"))
    @rule(tab=either, old=classes, new=classes)
    def rename(self, tab, old, new):
        if old in self.desks[tab].ledger.keys and old != new:
            self.desks[tab].do(steps.rename, old, new)
            self.history.append({n: old for n, label in self.holding.items() if label == old})
            for name in NAMES:
                self.given[name] |= {new} if old in self.given[name] else set()
                self.owed[name] = {new if each == old else each for each in self.owed[name]}

    @precondition(lambda self: self.history)
    @rule(tab=either)
    def undo(self, tab):
        before, rivals = self.history.pop(), self.desks[tab].conflicts()
        line = self.desks[tab].undo(pass_over=True)
        labels = {name: entry.label for name, entry in line.labels.items()}
        assert labels.items() <= before.items()
        for name in line.conflicts.keys() & rivals.keys():
            self.owed[name] -= set(rivals[name])
        self.confirmed(tab, labels, undoable=False)

    @precondition(lambda self: self.rivals)
    @rule(tab=either, keep=st.booleans())
    def choose_in_a_conflict(self, tab, keep):
        name = min(self.rivals)
        was = self.holding.get(name, "")
        label = was if keep else self.rivals[name][0]
        self.desks[tab].do(steps.resolve, name, was, label)
        self.confirmed(tab, {name: label})

    @rule(tab=either)
    def restart(self, tab):
        with contextlib.suppress(InputError if self.saving else ()):  # Half a table may be refused.
            self.desks[tab] = Desk(self.folder)

    @no_save_under_way
    @rule(which=either)
    def open_sheet(self, which):
        self.sheets[which] = Sheet(self.table)

    @no_save_under_way
    @rule(which=either, edits=st.sets(images, max_size=2), share=st.none() | st.floats(0, 0.99))
    def save_sheet(self, which, edits, share):
        """With a `share`, the spreadsheet stalls when it has written that much."""
        sheet = self.sheets[which] = self.sheets[which] or Sheet(self.table)
        typed = {name: f"typed {next(self.typed)}." for name in sorted(edits)}
        replaced = {name: sheet.column().get(name) for name in typed}
        for name, label in typed.items():
            self.owed[name].discard(replaced[name])
            self.given[name].add(label)
            sheet.type(name, label)
        self.saving = sheet.content(), typed, replaced
        if share is None:
            self.finish_saving()
        else:
            self.table.write_bytes(sheet.content()[: int(share * len(sheet.content()))])

    @precondition(lambda self: self.saving)
    @rule()
    def finish_saving(self):
        (content, typed, replaced), self.saving = self.saving, None
        self.table.write_bytes(content)
        desk = self.desks[0]
        desk.book.settle_cut(put_back=True)
        for name, label in typed.items():
            assert label in [desk.labels().get(name), *desk.conflicts().get(name, [])]
        for name, label in replaced.items():
            self.owed[name].discard(label)

    @invariant()
    def nothing_is_lost_or_invented(self):
        self.holding, self.rivals = self.desks[0].labels(), self.desks[0].conflicts()
        assert self.desks[1].labels() == self.holding
        for name in NAMES:
            known = {self.holding.get(name, ""), *self.rivals.get(name, [])} - {""}
            assert self.owed[name] <= known, f"{name} has lost one of {self.owed[name]}"
            assert known <= self.given[name], f"nobody gave {name} one of {known}"
        if self.saving is None:
            assert Sheet(self.table).column() == self.holding


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(max_examples=40, stateful_step_count=30)
