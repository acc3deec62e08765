"""A labelling page's server without a real model, and a spreadsheet beside it."""

import csv
import io
import itertools

import numpy as np
from PIL import Image

from keras_dgdn.data.source import Source
from keras_dgdn.data.tables import Columns
from keras_dgdn.labelling import steps
from keras_dgdn.labelling.book import LabelBook
from keras_dgdn.labelling.session import Session


def write_folder(folder, count, size=(12, 8)):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        pixels = np.random.default_rng(number).integers(0, 256, size[::-1], "uint8")
        Image.fromarray(pixels).save(folder / f"{number:03}.png")
    return [f"{number:03}.png" for number in range(count)]


class FakeModel:
    """It guesses the first class for every image, offers them in turn, and doubts all labels."""

    progress = None

    def __init__(self, names, entries, classes):
        self.labeled = [name for name, entry in entries.items() if entry.label]
        self.free = [name for name in names if name not in self.labeled]
        self.classes = classes

    def guess(self, name):
        return {"classes": self.classes[:1], "probability": 0.9} if self.classes[1:] else None

    def queue(self, skipped, turn):
        return ((name, "doubtful") for name in self.free if name not in skipped)

    def guessed_as(self, name):
        return self.free if self.classes[1:] and name == self.classes[0] else []

    def doubted(self):
        return self.labeled if self.classes[1:] else []


class FakeAssistant:
    activity, has_heat, names = "", False, ()

    def model(self, entries, classes):
        return FakeModel(self.names, entries, classes)

    def heat(self, name):
        return np.eye(4)


class Desk:
    """One start of `dgdn label`, driven without a browser."""

    def __init__(self, folder, table="t.csv", patience=0, images="in", **columns):
        source = Source(folder / images, folder / table, None, Columns(**columns))
        self.book = LabelBook(source, patience)
        self.session = Session(self.book, FakeAssistant())
        self.session.assistant.names = sorted(self.session.names)

    def do(self, step, *arguments):
        with self.book.open() as ledger:
            self.book.record(line := step(ledger, *arguments))
        return line

    def give(self, name, *classes, accepted=False, was=None):
        """Without a class, this takes the label away."""
        was = self.labels().get(name, "") if was is None else was
        answer = steps.GivenLabel(name, was, classes or None, accepted)
        new = next((each for each in classes if each not in self.ledger.keys), "")
        return self.do(steps.give, [answer], self.session.drawn, new)

    def undo(self, pass_over=False):
        return self.do(steps.undo, steps.last_step(self.ledger, lambda done: True), pass_over)

    @property
    def ledger(self):
        with self.book.open() as ledger:
            return ledger

    def labels(self):
        return {name: entry.label for name, entry in self.ledger.labels.items() if entry.label}

    def conflicts(self):
        return {name: [e.label for e in own] for name, own in self.ledger.conflicts.items()}


class Sheet:
    """A table as a spreadsheet holds it, from when it was opened."""

    def __init__(self, path):
        self.path = path
        reader = csv.DictReader(io.StringIO(path.read_text("utf-8-sig")))
        self.rows = {row["file"]: row for row in reader}
        self.header = reader.fieldnames

    def column(self, header="label"):
        return {name: row[header] for name, row in self.rows.items() if row.get(header)}

    def type(self, name, text, header="label"):
        self.rows.setdefault(name, {"file": name})[header] = text
        return self

    def content(self):
        writer = csv.DictWriter(text := io.StringIO(), self.header)
        writer.writerows(itertools.chain([{h: h for h in self.header}], self.rows.values()))
        return text.getvalue().encode()

    def save(self):
        self.path.write_bytes(self.content())
