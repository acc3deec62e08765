"""The routes of the labelling page. Only the browser that was given the address may use them."""

import secrets
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, FastAPI, Path, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from dgdn_runtime import InputError
from dgdn_runtime.terminal import printable
from keras_dgdn.data import tags
from keras_dgdn.data.label_table import Entry
from keras_dgdn.labelling import pictures
from keras_dgdn.labelling.model import LabelModel
from keras_dgdn.labelling.session import Change, Session

SCREENFUL, _MAX_BYTES = 24, 20_000_000
_FILES = {"": "text/html", "page.css": "text/css"}
_FILES |= dict.fromkeys(["page.js", "views.js", "parts.js"], "text/javascript")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Text = Annotated[str, Body(embed=True)]


class Answer(BaseModel):
    """An image's new `classes`, or its `label` as an earlier answer gave it for undoing."""

    image: int
    was: str
    picked: str
    classes: list[str] | None = None
    label: str = ""


def _refusal(request: Request, token: str, port: int) -> tuple[int, str] | None:
    """Another site's page can reach this port through a browser, but fails one of these."""
    host, origin = request.headers.get("host"), request.headers.get("origin")
    given = request.url.path.split("/")[1].encode(errors="replace")
    ours = host in (f"127.0.0.1:{port}", f"localhost:{port}") and origin in (None, f"http://{host}")
    if not (ours and secrets.compare_digest(given, token.encode())):
        return 403, "Open the whole address that `dgdn label` printed."
    if (
        request.method == "POST"
        and int(request.headers.get("content-length", _MAX_BYTES)) >= _MAX_BYTES
    ):
        return 413, "The request is too large."
    return None


def _routes(session: Session) -> APIRouter:
    routes, numbers = APIRouter(), {name: number for number, name in enumerate(session.names)}
    # Rows that are not for labelling still have their classes renamed, and that can be undone.
    others: list[str] = []

    def name_of(image: int) -> str:
        if not 0 <= image < len(session.names) + len(others):
            raise InputError("There is no such image.")
        return (
            session.names[image]
            if image < len(session.names)
            else others[image - len(session.names)]
        )

    def undo(changes: list[Change]) -> dict[str, Any]:
        for name in (each.name for each in changes if each.name not in numbers):
            numbers[name] = len(session.names) + len(others)
            others.append(name)
        return {"undo": [each._asdict() | {"image": numbers[each.name]} for each in changes]}

    def card(model: LabelModel | None, entries: dict[str, Entry], name: str) -> dict[str, Any]:
        label, picked = entries.get(name, Entry())
        classes = [part for part in session.parts(label) if not part.endswith(tags.UNKNOWN)]
        about = {"image": numbers[name], "name": printable(name), "was": label, "picked": picked}
        return about | {"classes": classes, "guess": model and model.guess(name)}

    @routes.get("/state")
    def state(
        view: Literal["queue", "grid", "review", "progress", "status"],
        name: str = "",
        image: int | None = None,
    ) -> dict[str, Any]:
        model, found = session.model(), dict[str, Any]()
        with session.lock:
            entries, shown = session.book.entries(), []
            if view == "queue":
                picked = session.next_image() if image is None else (name_of(image), "again")
                shown, found["reason"] = ([picked[0]], picked[1]) if picked else ([], None)
            elif view in ("grid", "review") and model:
                shown = model.guessed_as(name) if view == "grid" else model.doubted()
                shown = [each for each in shown if each not in session.skipped and each in numbers]
            elif view == "progress":
                found["progress"] = model and model.progress
            restored, session.book.restored = session.book.restored, 0
            return found | {
                "cards": [card(model, entries, each) for each in shown[:SCREENFUL]],
                "waiting": len(shown),
                "classes": list(session.classes().items()),
                "labeled": sum(bool(entries.get(each, Entry()).label) for each in session.names),
                "images": len(session.names),
                "multi_label": session.multi_label,
                "activity": session.activity,
                "restored": restored,
                "table": printable(session.book.path.name),
                "command": printable(session.command()),
            }

    @routes.post("/labels")
    def labels(answers: list[Answer]) -> dict[str, Any]:
        changes = [
            Change(
                name_of(each.image),
                each.label if each.classes is None else session.cell(each.classes),
                each.picked,
                each.was,
            )
            for each in answers
        ]
        return undo(session.apply(changes))

    @routes.post("/skip")
    def skip(images: Annotated[list[int], Body()], skipped: Annotated[bool, Body()]) -> None:
        change = session.skipped.update if skipped else session.skipped.difference_update
        change(list(map(name_of, images)))

    @routes.post("/classes")
    def add(name: Text) -> dict[str, str]:
        return {"name": session.class_named(name)}

    @routes.post("/rename")
    def rename(old: Text, new: Text) -> dict[str, Any]:
        return undo(session.rename(old, new))

    @routes.get("/picture/{image}")
    def picture(
        image: Annotated[int, Path()],
        side: Annotated[int, Query(gt=0, le=pictures.FULL_SIDE)] = pictures.FULL_SIDE,
    ) -> Response:
        content, kind = pictures.picture(session, name_of(image), side)
        return Response(content, media_type=kind)

    @routes.get("/heat/{image}")
    def heat(image: int) -> Response:
        content, kind = pictures.heat(session, name_of(image))
        return Response(content, media_type=kind)

    @routes.get("/{file:path}")
    def static(file: str) -> Response:
        if file not in _FILES:
            return Response(status_code=404)
        content = (resources.files("keras_dgdn.labelling") / (file or "page.html")).read_bytes()
        return Response(content, media_type=_FILES[file])

    return routes


def create_app(session: Session, token: str, port: int) -> FastAPI:
    """The application, all of whose addresses start with `/token/`."""
    app = FastAPI(openapi_url=None)
    app.include_router(_routes(session), prefix=f"/{token}")

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": printable(str(error))}, 409)

    @app.middleware("http")
    async def guard(request: Request, rest: Callable[[Request], Awaitable[Response]]) -> Response:
        refused = _refusal(request, token, port)
        response = (
            JSONResponse({"detail": refused[1]}, refused[0]) if refused else await rest(request)
        )
        response.headers.update(_HEADERS)
        return response

    return app
