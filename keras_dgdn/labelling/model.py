"""The model behind the labelling page, for one state of the labels and of the features."""

import functools
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from keras_dgdn.choosing import curve
from keras_dgdn.choosing.chooser import Chooser, Pool
from keras_dgdn.data import tags
from keras_dgdn.data.images import AT_RANDOM, class_counts, is_labeled
from keras_dgdn.data.label_table import Entry
from keras_dgdn.data.names import class_key


class LabelModel:
    """The page's model, which is solved when it is made. Images are named as in the table."""

    def __init__(
        self, images: Pool, entries: dict[str, Entry], classes: list[str], multi_label: bool
    ) -> None:
        self.images, self.entries, self.classes = images, entries, classes
        cells = [entries.get(name, Entry()).label or None for name in images.names]
        places = {class_key(name): number for number, name in enumerate(classes)}
        if multi_label:
            self.y = tags.rows(cells, classes)
        else:
            self.y = np.array([places[class_key(cell)] if cell else -1 for cell in cells])
        self._labeled = is_labeled(self.y)
        self._chooser = Chooser(images, self.y, len(classes))
        self._rule, self._probabilities = self._chooser.rule, self._chooser.probabilities

    def guess(self, name: str) -> dict[str, Any] | None:
        """The classes that the model gives an image, and how sure it is."""
        if self._probabilities is None or (row := self.images.rows.get(name)) is None:
            return None
        own = self._probabilities[[row]]
        classes = [self.classes[n] for n in self._rule.numbers(self._rule.choose(own)[0])]
        return {"classes": classes, "probability": float(self._rule.confidence(own)[0])}

    def queue(self, skipped: Container[str], turn: int) -> Iterator[tuple[str, str]]:
        """The images to label, the most useful first, each with its reason."""
        names = self.images.names
        free = ~self._labeled & [name not in skipped for name in names]
        return ((names[row], reason) for row, reason in self._chooser.picks(free, turn))

    def guessed_as(self, name: str) -> list[str]:
        """The unlabeled images that the model gives this class, the surest first."""
        if self._probabilities is None or name not in self.classes:
            return []
        probabilities, number = self._probabilities, self.classes.index(name)
        given = self._rule.column(self._rule.choose(probabilities), number) == 1
        rows = np.flatnonzero(given & ~self._labeled)
        return [self.images.names[row] for row in rows[np.argsort(-probabilities[rows, number])]]

    def doubted(self) -> list[str]:
        """The labeled images to which the other labels give another answer, the surest first."""
        return [self.images.names[row] for row in self._chooser.doubted]

    @functools.cached_property
    def progress(self) -> dict[str, Any]:
        """The estimate against the number of labels, in the table's order, and what to do."""
        rows, entries = self.images.rows, self.entries
        given = [name for name, entry in entries.items() if entry.label and name in rows]
        random = np.array([rows[name] for name in given if entries[name].picked == AT_RANDOM], int)
        order = np.array([rows[name] for name in given], int)
        points = curve.curve(self.images, self.y, self.classes, order, random)
        counts = class_counts(self.y, len(self.classes))
        in_use = {name for name, count in zip(self.classes, counts, strict=True) if count}
        return {
            "points": points,
            "random": len(random),
            "advice": curve.advice(points, len(random), in_use),
        }
