"""Labelling a folder: its images, and the order in which they are offered."""

from collections.abc import Iterable, Mapping

from keras_dgdn.choosing import picking
from keras_dgdn.choosing.chooser import lot, set_aside
from keras_dgdn.data.images import AT_RANDOM
from keras_dgdn.data.label_table import Entry
from keras_dgdn.labelling.assistant import Assistant
from keras_dgdn.labelling.book import LabelBook
from keras_dgdn.labelling.model import LabelModel

IN_ORDER = "next"  # The reason for an image that is offered while no model has a better one.


class Session:
    """The images that are being labeled, their labels and the model that helps.

    Attributes:
        names: The training images, in a random order that is always the same.
        numbers: The place of each image in `names`, and then those of the held-out images.
        drawn: The images that are set aside. They are shown without a guess, and judge the model.
        unreadable: For each image that could not be shown, the reason.
    """

    def __init__(self, book: LabelBook, assistant: Assistant) -> None:
        self.book, self.assistant = book, assistant
        query = "SELECT name, split = 'train', path, slot FROM images"
        rows = sorted(book.catalogue.db.execute(query), key=lambda r: (-r[1], lot(r[0])))
        self.names = [name for name, trains, *_ in rows if trains]
        self.files = [(name, path, slot) for name, _, path, slot in rows]
        self.numbers = {name: number for number, (name, *_) in enumerate(rows)}
        self.drawn = dict.fromkeys(set_aside(self.names))
        self.unreadable: dict[str, str] = {}

    def next_image(
        self, model: LabelModel | None, entries: Mapping[str, Entry], skipped: Iterable[str]
    ) -> tuple[str, str] | None:
        """The image to label now, and the reason for it."""
        turn = sum(bool(entry.label) for entry in entries.values())
        closed = {*skipped, *self.unreadable}
        free = (
            name
            for name in (*self.drawn, *self.names)
            if name not in closed and not entries.get(name, Entry()).label
        )
        if (first := next(free, None)) is None:
            return None
        if model and not (first in self.drawn and picking.is_random_turn(turn)):
            picks = model.queue(closed | self.drawn.keys(), turn)
            if found := next((pick for pick in picks if pick[0] in self.numbers), None):
                return found
        return first, AT_RANDOM if first in self.drawn else IN_ORDER
