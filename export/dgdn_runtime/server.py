"""Answering for images over HTTP. It needs the extra `serve`."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from typing import Any

import numpy as np
import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from dgdn_runtime import decoding
from dgdn_runtime.errors import InputError, ModelError
from dgdn_runtime.predictor import Prediction, Predictor
from dgdn_runtime.tally import Tally

MAX_BYTES = 32_000_000
# Requests are turned away while this many wait, or while those that wait hold this many bytes.
_WAITING, _WAITING_BYTES = 256, 4 * MAX_BYTES
# Images of more pixels than this are decoded one at a time.
_LARGE = 4_000_000
_UPLOAD_SECONDS = 30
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
    413: {"description": "The image has too many bytes or pixels."},
    503: {"description": "The server is busy. Try again."},
}


class _Door:
    """Lets requests in while memory allows, and lets a few at a time be decoded."""

    def __init__(self) -> None:
        self._requests = self._bytes = 0
        self._any, self._large = asyncio.Semaphore(min(os.cpu_count() or 1, 8)), asyncio.Lock()

    def _require_room(self) -> None:
        if self._requests > _WAITING or self._bytes > _WAITING_BYTES:
            raise HTTPException(503, "The server is busy. Try again.", {"Retry-After": "1"})

    @contextlib.asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        """The bytes are counted as they arrive, since a client need not declare their number."""
        chunks, size = [], 0
        self._requests += 1
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in request.stream():
                    size, self._bytes = size + len(chunk), self._bytes + len(chunk)
                    if size > MAX_BYTES:
                        raise HTTPException(413, f"Expected at most {MAX_BYTES:,} bytes.")
                    self._require_room()
                    chunks.append(chunk)
            chunks[:] = [b"".join(chunks)]
            yield chunks[0]
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"Expected the image within {_UPLOAD_SECONDS} s.") from None
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size

    @contextlib.asynccontextmanager
    async def turn(self, pixels: int) -> AsyncIterator[None]:
        """Wait until an image of this size may be decoded."""
        async with self._large if pixels > _LARGE else contextlib.nullcontext(), self._any:
            yield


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
    door, counts, registry = _Door(), _Counts(served), prometheus.CollectorRegistry()
    registry.register(counts)
    refused = prometheus.Counter("dgdn_refused", "Refusals.", ["status"], registry=registry)
    seconds = prometheus.Histogram("dgdn_seconds", "The time for a request.", registry=registry)

    async def answer(image: bytes) -> Prediction:
        async with door.turn(0):
            pixels = await run_in_threadpool(decoding.count_pixels, image)
        if pixels > max_pixels:
            raise HTTPException(413, f"Expected at most {max_pixels:,} pixels. Found more.")
        async with door.turn(pixels):
            return await run_in_threadpool(served.answer, image)

    @app.post("/predict", openapi_extra={"requestBody": _BODY}, responses=_REFUSALS)
    async def predict(request: Request) -> dict[str, Any]:
        """Answer for one image, which is the request's body or a form's only file."""
        try:
            with seconds.time():
                async with door.body_of(request) as body:
                    name, image = await _upload(request, body)
                    result = counts.tally.add(await answer(image))
        except InputError as error:
            refusal = HTTPException(500 if isinstance(error, ModelError) else 400, str(error))
        except HTTPException as error:
            refusal = HTTPException(error.status_code, error.detail, error.headers)
        else:
            return result.as_json(served.fields) | {"file": name}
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
