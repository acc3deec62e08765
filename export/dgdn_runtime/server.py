"""Answering for images over HTTP. It needs the extra `serve`."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np
import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from dgdn_runtime import decoding, masks
from dgdn_runtime.door import Door
from dgdn_runtime.errors import InputError, ModelError
from dgdn_runtime.predictor import Prediction, Predictor
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.tally import Tally

MAX_SIDE, MAX_PAGES = 65_535, 1000
_FILE = {"type": "string", "format": "binary"}
_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
    },
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The request holds no image that can be read."},
    408: {"description": "The upload took too long."},
    413: {"description": "The image has too many bytes, pixels or pages."},
    503: {"description": "The server is busy or stopping. Try again."},
}


def _pixels_in(image: bytes, scale: Preprocessing, most: int) -> int:
    """Count an image's pixels by its header, and refuse one that is past any limit."""
    if decoding.has_more_pages(image, MAX_PAGES, scale.reader):
        raise HTTPException(413, f"Expected at most {MAX_PAGES:,} pages. Found more.")
    try:
        pixels, side, _ = decoding.extent(image, scale.image_shape, scale.reader)
    except decoding.TooLargeError:
        pixels, side = most + 1, 0
    if pixels > most:
        raise HTTPException(413, f"Expected at most {most:,} pixels. Found more.")
    if side > MAX_SIDE:
        raise HTTPException(413, f"Expected sides of at most {MAX_SIDE:,} pixels. Found {side:,}.")
    return pixels


async def _upload(request: Request, body: bytes) -> tuple[str | None, bytes]:
    """The name and the bytes of a form's file, or else the body itself."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return None, body

    async def again() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, again).form(max_files=2, max_fields=20) as form:
        files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if len(files) != 1:
            raise InputError(f"Expected one file in the form. Found {len(files)}.")
        return files[0].filename, await files[0].read()


class _Counts:
    """A tally, as Prometheus collects it."""

    def __init__(self, served: Predictor) -> None:
        self.tally, self._names = Tally(served), served.class_names

    def collect(self) -> Iterator[Any]:
        tally, kinds = self.tally, prometheus.metrics_core
        yield kinds.CounterMetricFamily("dgdn_images", "Images answered.", tally.images)
        yield kinds.CounterMetricFamily("dgdn_unsure", "Answers left to a person.", tally.unsure)
        yield kinds.CounterMetricFamily("dgdn_novel", "Images flagged as novel.", tally.novel)
        yield kinds.CounterMetricFamily("dgdn_drifted", "Images changed as a whole.", tally.changed)
        yield kinds.GaugeMetricFamily(
            "dgdn_usual_novel_share", "The share of novel images in training.", tally.usual_novel
        )
        classes = kinds.CounterMetricFamily("dgdn_answers", "Answers by class.", labels=["label"])
        for name in self._names:
            classes.add_metric([name], tally.classes[name])
        yield classes


def create_app(served: Predictor, max_pixels: int) -> FastAPI:
    """The routes for one model. A damaged one is refused here, before any request."""
    scale = served.metadata.preprocessing
    served.predict(scale.cast(scale.to_raw(np.ones(served.image_shape))))
    # FastAPI's pages for the schema would load their scripts from the internet.
    app = FastAPI(title="keras-dgdn", docs_url=None, redoc_url=None)
    door, counts, registry = Door(), _Counts(served), prometheus.CollectorRegistry()
    registry.register(counts)
    app.state.on_stop = door.close
    refused = prometheus.Counter("dgdn_refused", "Refusals.", ["status"], registry=registry)
    seconds = prometheus.Histogram("dgdn_seconds", "The time for a request.", registry=registry)

    async def answer(image: bytes) -> Prediction:
        async with door.turn(0):
            pixels = await run_in_threadpool(_pixels_in, image, scale, max_pixels)
        async with door.turn(pixels):
            return await run_in_threadpool(served.answer, image)

    @app.post("/predict", openapi_extra={"requestBody": _BODY}, responses=_REFUSALS)
    async def predict(request: Request, mask: bool = False) -> dict[str, Any]:
        """Answer for one image, which is the request's body or a form's only file.

        With `mask`, a model of outlines also gives its mask, as a PNG file in base64.
        """
        try:
            with seconds.time():
                async with door.body_of(request) as body:
                    name, image = await _upload(request, body)
                    result = counts.tally.add(await answer(image))
        except (InputError, FormParserError) as error:
            refusal = HTTPException(500 if isinstance(error, ModelError) else 400, str(error))
        except HTTPException as error:
            refusal = HTTPException(error.status_code, error.detail, error.headers)
        else:
            found = result.as_json(served.fields) | {"file": name}
            if mask and result.mask is not None:
                picture = await run_in_threadpool(
                    masks.as_png, result.mask, served.metadata.outline_names
                )
                found["mask"] = base64.b64encode(picture).decode()
            return found
        refused.labels(refusal.status_code).inc()
        raise refusal

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Say that the server is up, and which classes it gives."""
        return {"status": "ok", "classes": served.class_names}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Give the counts since the server started, in Prometheus's format."""
        text = prometheus.generate_latest(registry)
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")

    return app
