"""What the labelling page can ask of its server."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response
from pydantic import BaseModel

from dgdn_runtime import InputError
from dgdn_runtime.terminal import printable
from keras_dgdn.labelling import pictures, screens, steps
from keras_dgdn.labelling.journal import JournalLine
from keras_dgdn.labelling.ledger import LabelLedger
from keras_dgdn.labelling.session import Session


class Sender(BaseModel):
    """Where an action was made: the browser's tab, the last step before it opened, and the view."""

    tab: str = ""
    opened: int = 0
    view: screens.View = "queue"


class CardAnswer(BaseModel):
    """A `GivenLabel` for the image with this number."""

    image: int
    was: str
    classes: list[str] | None
    accepted: bool = False


Text = Annotated[str, Body()]
From = Annotated[Sender, Body(embed=True)]


def routes(session: Session, command: Callable[[], str]) -> APIRouter:
    """The routes of a session. `command` gives the command that trains on its labels."""
    router, book = APIRouter(), session.book

    def name_of(image: int) -> str:
        if not 0 <= image < len(session.files):
            raise InputError("There is no such image.")
        return session.files[image][0]

    def take(sender: Sender, step: Callable[[LabelLedger], JournalLine]) -> dict[str, Any]:
        with book.open() as ledger:
            line = step(ledger)
            book.record(line.model_copy(update={"tab": sender.tab, "view": sender.view}))
        labels = {session.numbers[name]: entry.label for name, entry in line.labels.items()}
        return {"did": printable(line.did), "labels": labels, "status": screens.status(session)}

    @router.get("/status")
    def status() -> dict[str, Any]:
        return {"status": screens.status(session)}

    @router.get("/screen")
    def screen(wanted: Annotated[screens.Wanted, Query()]) -> dict[str, Any]:
        content = screens.Screen(session, wanted).content()
        if wanted.view == "progress":
            content["command"] = printable(command())
        return {"screen": content, "status": screens.status(session)}

    @router.post("/labels")
    def labels(sender: From, answers: list[CardAnswer], new_class: Text = "") -> dict[str, Any]:
        given = [steps.GivenLabel(name_of(a.image), a.was, a.classes, a.accepted) for a in answers]
        if not (given or new_class):
            raise InputError("There is nothing to save.")
        return take(sender, lambda ledger: steps.give(ledger, given, session.drawn, new_class))

    @router.post("/marks")
    def marks(
        sender: From,
        images: list[int],
        word: Annotated[Literal["skipped", "checked"] | None, Body()] = None,
    ) -> dict[str, Any]:
        return take(sender, lambda ledger: steps.mark(list(map(name_of, images)), word))

    @router.post("/resolve")
    def resolve(
        sender: From, image: Annotated[int, Body()], was: Text, label: Text = ""
    ) -> dict[str, Any]:
        return take(sender, lambda ledger: steps.resolve(ledger, name_of(image), was, label))

    @router.post("/rename")
    def rename(sender: From, old: Text, new: Text) -> dict[str, Any]:
        return take(sender, lambda ledger: steps.rename(ledger, old, new))

    @router.post("/remove")
    def remove(sender: From, name: Text) -> dict[str, Any]:
        return take(sender, lambda ledger: steps.remove_class(ledger, name))

    @router.post("/undo")
    def undo(sender: From, pass_over: Annotated[bool, Body()] = False) -> dict[str, Any]:
        """A tab undoes its own steps and those from before it opened, which it can know of."""
        with book.open() as ledger:
            step = steps.last_step(
                ledger, lambda done: done.tab == sender.tab or done.number <= sender.opened
            )
            if step is None:
                raise InputError("There is nothing to undo.")
            answer = take(sender, lambda ledger: steps.undo(ledger, step, pass_over))
        image = session.numbers.get(next(iter([*step.done.labels, *step.done.marks]), ""))
        return answer | {"view": step.done.view or sender.view, "image": image}

    @router.post("/cut")
    def cut(put_back: Annotated[bool, Body(embed=True)]) -> dict[str, Any]:
        book.settle_cut(put_back)
        return status()

    @router.get("/picture/{image}")
    def picture(
        image: int, side: Annotated[int, Query(gt=0, le=pictures.FULL_SIDE)] = pictures.FULL_SIDE
    ) -> Response:
        name = name_of(image)
        try:
            content, kind = pictures.picture(book.catalogue, *session.files[image][1:], side)
        except InputError as error:
            session.unreadable[name] = str(error)
            raise
        session.unreadable.pop(name, None)
        return Response(content, media_type=kind)

    @router.get("/heat/{image}")
    def heat(image: int) -> Response:
        content, kind = pictures.heat(session.assistant.heat(name_of(image)))
        return Response(content, media_type=kind)

    return router
