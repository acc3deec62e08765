"""Labelling a folder: its images, and the order in which they are offered."""

from collections.abc import Container, Mapping

from keras_dgdn.choosing import describing, picking
from keras_dgdn.data.images import AT_RANDOM
from keras_dgdn.data.label_table import Entry
from keras_dgdn.labelling.assistant import Assistant
from keras_dgdn.labelling.book import LabelBook
from keras_dgdn.labelling.model import LabelModel

# One image in so many is set aside for the random draw, up to the second number.
_DRAWN_ONE_IN, _MOST_DRAWN = 5, 500
IN_ORDER = "next"  # The reason for an image that is offered while no model has a better one.


def set_aside(count: int) -> int:
    """How many of a folder's images only the random draw may offer.

    If the model could pick these or guess them, the draw would be left with the images that the
    model did not want, and its labels would be no fair sample.
    """
    return min(count // _DRAWN_ONE_IN, _MOST_DRAWN)


class Session:
    """The images that are being labeled, their labels and the model that helps.

    Attributes:
        names: The training images, in a random order that is always the same.
        numbers: The place of each image in `names`, and then those of the held-out images.
        drawn: The first of `names`. They are shown without a guess, and judge the model.
        unreadable: For each image that could not be shown, the reason.
    """

    def __init__(self, book: LabelBook, assistant: Assistant) -> None:
        self.book, self.assistant = book, assistant
        query = "SELECT name, split = 'train', path, slot FROM images"
        rows = sorted(book.catalogue.db.execute(query), key=lambda r: (-r[1], describing.lot(r[0])))
        self.names = [name for name, trains, *_ in rows if trains]
        self.files = [(name, path, slot) for name, _, path, slot in rows]
        self.numbers = {name: number for number, (name, *_) in enumerate(rows)}
        self.drawn = frozenset(self.names[: set_aside(len(self.names))])
        self.unreadable: dict[str, str] = {}

    def next_image(
        self, model: LabelModel | None, entries: Mapping[str, Entry], skipped: Container[str]
    ) -> tuple[str, str] | None:
        """The image to label now, and the reason for it."""
        turn = sum(bool(entry.label) for entry in entries.values())
        closed = {n for n in self.names if n in skipped} | self.unreadable.keys()
        free = (n for n in self.names if n not in closed and not entries.get(n, Entry()).label)
        if (first := next(free, None)) is None:
            return None
        if model and not (first in self.drawn and picking.is_random_turn(turn)):
            picks = model.queue(closed | self.drawn, turn + picking.is_random_turn(turn))
            for name, reason in picks:
                if name in self.numbers:
                    return name, reason if reason != picking.RANDOM else IN_ORDER
        return first, AT_RANDOM if first in self.drawn else IN_ORDER
