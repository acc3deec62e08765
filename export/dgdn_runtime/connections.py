"""Uvicorn's server, with a limit on the wait for a header and an orderly stop."""

import asyncio
import socket
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 10
# An application that ends its own requests when it is stopped gets the longer of these times.
_STOP_SECONDS, _OWN_STOP_SECONDS = 5, 120


class _Connection(H11Protocol):
    """Uvicorn itself waits for ever for the rest of a header."""

    _timer: asyncio.TimerHandle | None = None

    def _expect_a_header(self) -> None:
        if self._timer:
            self._timer.cancel()
        last = self.cycle
        self._timer = self.loop.call_later(
            HEADER_SECONDS, lambda: self.transport.close() if self.cycle is last else None
        )

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._expect_a_header()

    def on_response_complete(self) -> None:
        self._expect_a_header()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)


class Server(uvicorn.Server):
    """Serves a FastAPI application, and calls any `app.state.on_stop` when it is told to stop."""

    def __init__(self, app: Any) -> None:
        self._on_stop = getattr(app.state, "on_stop", None)
        seconds = _OWN_STOP_SECONDS if self._on_stop else _STOP_SECONDS
        super().__init__(
            uvicorn.Config(
                app, http=_Connection, log_level="warning", timeout_graceful_shutdown=seconds
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._on_stop:
            self._on_stop()
        await super().shutdown(sockets)
