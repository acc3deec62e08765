"""The model behind the labelling page, for one state of the labels and of the features."""

import functools
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.choosing import curve, learner, picking
from keras_dgdn.choosing.describing import lot
from keras_dgdn.choosing.space import Space
from keras_dgdn.data import tags
from keras_dgdn.data.images import AT_RANDOM, is_labeled
from keras_dgdn.data.label_table import Entry
from keras_dgdn.data.names import class_key


class Images:
    """The images that have features: their names, their groups and their points."""

    def __init__(self, names: Sequence[str], units: np.ndarray, space: Space) -> None:
        self.names, self.units, self.space = names, units, space
        self.rows = {name: row for row, name in enumerate(names)}
        self.order = np.argsort([lot(name).hex() for name in names])


class LabelModel:
    """It is solved when it is made. Images are named as a table names them."""

    def __init__(
        self, images: Images, entries: dict[str, Entry], classes: list[str], multi_label: bool
    ) -> None:
        self.images, self.entries, self.classes = images, entries, classes
        self._rule = Tagging() if multi_label else Rule()
        cells = [entries.get(name, Entry()).label or None for name in images.names]
        places = {class_key(name): number for number, name in enumerate(classes)}
        if multi_label:
            self.y = tags.rows(cells, classes)
        else:
            self.y = np.array([places[class_key(cell)] if cell else -1 for cell in cells])
        self._labeled = is_labeled(self.y)
        self.beliefs = learner.learn(images.space, self.y, len(classes), images.units)

    def guess(self, name: str) -> dict[str, Any] | None:
        """The classes that the model gives an image, and how sure it is."""
        if not self.beliefs or (row := self.images.rows.get(name)) is None:
            return None
        own = self.beliefs.probabilities[[row]]
        classes = [self.classes[n] for n in self._rule.numbers(self._rule.choose(own)[0])]
        return {"classes": classes, "probability": float(self._rule.confidence(own)[0])}

    def queue(self, skipped: Container[str], turn: int) -> Iterator[tuple[str, str]]:
        """The images to label, the most useful first, each with its reason."""
        names, space, order = self.images.names, self.images.space, self.images.order
        free = ~self._labeled & [name not in skipped for name in names]
        for row, reason in picking.picks(space, self.y, self.beliefs, free, order, turn):
            yield names[row], reason

    def guessed_as(self, name: str) -> list[str]:
        """The unlabeled images that the model gives this class, the surest first."""
        if not self.beliefs or name not in self.classes:
            return []
        probabilities, number = self.beliefs.probabilities, self.classes.index(name)
        given = self._rule.column(self._rule.choose(probabilities), number) == 1
        rows = np.flatnonzero(given & ~self._labeled)
        return [self.images.names[row] for row in rows[np.argsort(-probabilities[rows, number])]]

    def doubted(self) -> list[str]:
        """The labeled images to which the other labels give another answer, the surest first."""
        if not self.beliefs:
            return []
        probabilities = self.beliefs.probabilities
        wrong = ~self._rule.right(self._rule.choose(probabilities), self.y) & self._labeled
        order = np.argsort(-self._rule.confidence(probabilities), kind="stable")
        return [self.images.names[row] for row in order[wrong[order]]]

    @functools.cached_property
    def progress(self) -> dict[str, Any]:
        """The estimate against the number of labels, in the table's order, and what to do."""
        rows, entries = self.images.rows, self.entries
        given = [name for name, entry in entries.items() if entry.label and name in rows]
        random = np.array([rows[name] for name in given if entries[name].picked == AT_RANDOM], int)
        known = self.images.space, self.y, len(self.classes), self.images.units
        points = curve.curve(*known, np.array([rows[name] for name in given], int), random)
        return {
            "points": points,
            "random": len(random),
            "advice": curve.advice(points, len(random)),
        }
