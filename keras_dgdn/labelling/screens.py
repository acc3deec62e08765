"""What the page shows: its status, and a screenful of images for each view."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from dgdn_runtime.terminal import printable
from keras_dgdn.data import names
from keras_dgdn.data.images import AT_RANDOM
from keras_dgdn.data.label_table import Entry
from keras_dgdn.labelling.ledger import SKIPPED
from keras_dgdn.labelling.model import LabelModel
from keras_dgdn.labelling.session import Session

SCREENFUL = 24
# With fewer labels of a class, the other labels cannot tell whether one of them is wrong.
LEAST_TO_CHECK = 5
View = Literal["queue", "grid", "review", "labeled", "skipped", "conflicts", "progress"]


class Wanted(BaseModel):
    """A view, and which of its images to show.

    Attributes:
        of_class: The class to which the images are limited, if any.
        search: Text that their names must hold.
        start: How many of them to pass over.
        image: The number of an image that the queue is to show again.
    """

    view: View
    of_class: str = ""
    search: str = ""
    start: int = Field(0, ge=0)
    image: int | None = Field(None, ge=0)


def status(session: Session) -> dict[str, Any]:
    """All that the page shows around the images."""
    book = session.book
    with book.open() as ledger:
        return {
            "step": ledger.number,
            "classes": [
                {"name": name, "count": count, "key": ledger.keys.get(name, "")}
                for name, count in ledger.classes().items()
            ],
            "labeled": sum(bool(entry.label) for entry in ledger.labels.values()),
            "images": len(session.files),
            "multi_label": ledger.multi_label,
            "table": printable(book.path.name),
            "conflicts": len(ledger.conflicts),
            "trouble": printable(book.notice()),
            "is_cut": book.is_cut,
            "news": list(map(printable, book.news)),
            "activity": printable(session.assistant.activity),
            "has_heat": session.assistant.has_heat,
        }


class Screen:
    """One view of the labels as they are at one moment."""

    def __init__(self, session: Session, wanted: Wanted) -> None:
        self._session, self._wanted = session, wanted
        with session.book.open() as ledger:
            self._entries, self._marks = dict(ledger.labels), dict(ledger.marks)
            self._conflicts, self._counts = dict(ledger.conflicts), ledger.classes()
            labels = {entry.label for entry in self._entries.values()} | {""}
            self._classes_of = {label: ledger.classes_of(label) for label in labels}
        self._model: LabelModel | None = None
        if wanted.view in ("queue", "grid", "review", "progress"):
            self._model = session.assistant.model(self._entries, list(self._counts))
        self._class = wanted.of_class if wanted.of_class in self._counts else ""
        if wanted.view == "grid":
            self._class = self._class or next(iter(self._counts), "")

    def _label(self, name: str) -> str:
        return self._entries.get(name, Entry()).label

    def _card(self, name: str) -> dict[str, Any]:
        session, label = self._session, self._label(name)
        # A guess would sway the labels that are to judge it, so a drawn image comes without one.
        guesses = self._model if label or name not in session.drawn else None
        return {
            "image": session.numbers[name],
            "name": printable(name),
            "was": label,
            "classes": self._classes_of[label],
            "guess": guesses and guesses.guess(name),
            "rivals": [entry.label for entry in self._conflicts.get(name, [])],
            "unreadable": printable(session.unreadable.get(name, "")),
        }

    def _queue(self) -> dict[str, Any]:
        session, again = self._session, self._wanted.image
        name = session.names[again] if again is not None and again < len(session.names) else None
        if name and not self._label(name) and name not in session.unreadable:
            picked = name, AT_RANDOM if name in session.drawn else "again"
        elif found := session.next_image(self._model, self._entries, self._marks):
            picked = found
        else:
            return {"cards": []}
        return {"cards": [self._card(picked[0])], "reason": picked[1]}

    def _listed(self) -> list[str]:
        session, model, view = self._session, self._model, self._wanted.view
        if view == "conflicts":
            return list(self._conflicts)
        if view == "skipped":
            skipped = [name for name, word in reversed(self._marks.items()) if word == SKIPPED]
            return [n for n in dict.fromkeys([*skipped, *session.unreadable]) if not self._label(n)]
        if view == "labeled":
            return [name for name in reversed(self._entries) if self._label(name)]
        if not model:
            return []
        if view == "grid":
            found = [name for name in model.guessed_as(self._class) if name not in session.drawn]
        else:
            found = model.doubted()
        closed = self._marks.keys() | session.unreadable.keys()
        return [name for name in found if name not in closed and name in session.numbers]

    def _fits(self, name: str) -> bool:
        by_class = self._class and self._wanted.view in ("labeled", "review")
        if by_class and self._class not in self._classes_of[self._label(name)]:
            return False
        return not self._wanted.search or names.key(self._wanted.search) in names.key(name)

    def content(self) -> dict[str, Any]:
        """The view's `cards`, and what else it shows."""
        if self._wanted.view == "queue":
            return self._queue()
        if self._wanted.view == "progress":
            return {"cards": [], "progress": self._model and self._model.progress}
        listed = list(filter(self._fits, self._listed()))
        start = min(self._wanted.start, max(0, len(listed) - 1) // SCREENFUL * SCREENFUL)
        used = {name: count for name, count in self._counts.items() if count}
        return {
            "cards": [self._card(name) for name in listed[start : start + SCREENFUL]],
            "start": start,
            "in_all": len(listed),
            "of_class": self._class,
            "can_check": bool(self._model)
            and sum(count >= LEAST_TO_CHECK for count in used.values()) > 1,
            "too_few": [name for name, count in used.items() if count < LEAST_TO_CHECK],
            "least_to_check": LEAST_TO_CHECK,
        }
