"""What the page for outlines can ask of its server."""

import io
import threading
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Response
from PIL import Image
from pydantic import BaseModel, Field, FiniteFloat

from dgdn_runtime import InputError, masks
from dgdn_runtime.terminal import printable
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.outlines import resized
from keras_dgdn.labelling import pictures
from keras_dgdn.labelling.painting.canvas import Canvas
from keras_dgdn.labelling.painting.helper import Helper
from keras_dgdn.report.outlines import overlay

# Pictures are sent with at most the first of these sides, and outlines are drawn with the second.
_PICTURE_SIDE, _OUTLINE_SIDE = 2048, 900
_COLOURS = np.vstack([[255, 255, 255], masks.COLOURS[1:]]).astype("uint8")


class Stroke(BaseModel):
    """A line of the class with this `number`, or of the eraser with -1, in the image's pixels."""

    image: int
    number: int
    radius: FiniteFloat
    points: Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(min_length=1, max_length=20_000)]


def _png(picture: Image.Image) -> Response:
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return Response(file.getvalue(), media_type="image/png")


def routes(catalogue: Catalogue, canvas: Canvas, helper: Helper, command: str) -> APIRouter:
    """Give the routes. `command` trains on the masks."""
    router, passed, looking = APIRouter(), set[int](), threading.Lock()

    def entry(image: int) -> tuple[str, bytes]:
        if image not in helper.rows:
            raise InputError("There is no such image.")
        return catalogue.db.execute(
            "SELECT name, path FROM images WHERE id = ?", (image,)
        ).fetchone()

    def shown_size(image: int, side: int) -> tuple[int, int]:
        entry(image)
        height, width = canvas.size(image)
        return max(1, width * side // max(height, width)), max(
            1, height * side // max(height, width)
        )

    def look_ahead() -> None:
        with looking:
            helper.look_ahead(passed)

    def state(image: int | None) -> dict[str, Any]:
        found: dict[str, Any] = {"image": None}
        if image is not None:
            found = {"image": image, "name": printable(entry(image)[0]), "size": canvas.size(image)}
            found["locked"] = canvas.is_locked(image)
        marked = [each for each in canvas.changes if each in helper.rows]
        return found | {
            "classes": [
                [printable(name), "#" + bytes(_COLOURS[n]).hex()]
                for n, name in enumerate(canvas.classes)
            ],
            "marked": [[each, printable(entry(each)[0])] for each in marked],
            "can_undo": canvas.can_undo,
            "command": printable(command),
        }

    @router.post("/next")
    def following(image: Annotated[int | None, Body(embed=True)] = None) -> dict[str, Any]:
        passed.update([image] if image else [])
        if (found := helper.least_sure(passed)) is None:
            passed.clear()
            found = helper.least_sure(passed) or next(iter(helper.rows))
        if not looking.locked():
            threading.Thread(target=look_ahead, daemon=True).start()
        with helper.lock:
            return state(found)

    @router.post("/open")
    def opened(image: Annotated[int, Body(embed=True)]) -> dict[str, Any]:
        with helper.lock:
            return state(image)

    @router.post("/stroke")
    def stroke(given: Stroke) -> dict[str, Any]:
        with helper.lock:
            entry(given.image)
            canvas.paint(given.image, given.number, given.points, given.radius)
            return state(given.image)

    @router.post("/class")
    def add_class(image: Annotated[int, Body()], name: Annotated[str, Body()]) -> dict[str, Any]:
        with helper.lock:
            canvas.add_class(name)
            return state(image)

    @router.post("/undo")
    def undo(image: Annotated[int, Body(embed=True)]) -> dict[str, Any]:
        with helper.lock:
            return state(own if (own := canvas.undo()) in helper.rows else image)

    @router.get("/picture/{image}")
    def picture(image: int) -> Response:
        content, kind = pictures.picture(catalogue, entry(image)[1], 0, _PICTURE_SIDE)
        return Response(content, media_type=kind)

    @router.get("/strokes/{image}")
    def strokes(image: int) -> Response:
        with helper.lock:
            size = shown_size(image, _OUTLINE_SIDE)
            mask = resized(canvas.mask(image), size[::-1])
        return _png(Image.fromarray(np.dstack([_COLOURS[mask], np.uint8(255 * (mask >= 0))])))

    @router.get("/outline/{image}")
    def outline(image: int) -> Response:
        size = shown_size(image, _OUTLINE_SIDE)
        found = helper.outline(image)
        return Response(status_code=204) if found is None else _png(overlay(found, size))

    return router
