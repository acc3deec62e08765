"""Which requests a server lets in, and how long each may wait."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

MAX_BYTES = 32_000_000
# Requests are turned away while this many wait, or while those that wait hold this many bytes.
_WAITING, _WAITING_BYTES = 256, 4 * MAX_BYTES
# Images of more pixels than this are decoded one at a time.
_LARGE = 4_000_000
# The seconds for an upload, and those for which requests may still wait when the server is stopped.
_UPLOAD_SECONDS, _LAST_SECONDS = 30, 5
_AGAIN = {"Retry-After": "1"}


def _require_few(size: int) -> None:
    if size > MAX_BYTES:
        raise HTTPException(413, f"Expected at most {MAX_BYTES:,} bytes.")


class Door:
    """Lets requests in while memory allows, and lets a few at a time be decoded."""

    def __init__(self) -> None:
        self._requests = self._bytes = 0
        self._any, self._large = asyncio.Semaphore(min(os.cpu_count() or 1, 8)), asyncio.Lock()
        self._waits: set[asyncio.Timeout] = set()
        self._closes: float | None = None

    def close(self) -> None:
        """Let the requests that are being answered finish. Those that still wait soon get a 503."""
        self._closes = asyncio.get_running_loop().time() + _LAST_SECONDS
        for wait in self._waits:
            wait.reschedule(self._closes)

    @contextlib.asynccontextmanager
    async def _while_open(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(self._closes) as wait:
                self._waits.add(wait)
                yield
        except TimeoutError:
            raise HTTPException(503, "The server is stopping. Try again.", _AGAIN) from None
        finally:
            self._waits.discard(wait)

    async def _receive(self, request: Request, chunks: list[bytes]) -> None:
        """The bytes are also counted as they come, since a client need not declare their number."""
        size = 0
        _require_few(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    size, self._bytes = size + len(chunk), self._bytes + len(chunk)
                    _require_few(size)
                    if self._requests > _WAITING or self._bytes > _WAITING_BYTES:
                        raise HTTPException(503, "The server is busy. Try again.", _AGAIN)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"Expected the image within {_UPLOAD_SECONDS} s.") from None

    @contextlib.asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        """Yield a request's body, which counts against the server's room until the block ends."""
        chunks: list[bytes] = []
        self._requests += 1
        try:
            async with self._while_open():
                await self._receive(request, chunks)
            chunks[:] = [b"".join(chunks)]
            yield chunks[0]
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - sum(map(len, chunks))

    @contextlib.asynccontextmanager
    async def turn(self, pixels: int) -> AsyncIterator[None]:
        """Wait until an image of this size may be decoded."""
        async with contextlib.AsyncExitStack() as held:
            async with self._while_open():
                if pixels > _LARGE:
                    await held.enter_async_context(self._large)
                await held.enter_async_context(self._any)
            yield
