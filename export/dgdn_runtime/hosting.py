"""Putting a web application on a port. FastAPI and uvicorn are loaded only when one is."""

import contextlib
import socket
from collections.abc import Iterator
from typing import Any

from dgdn_runtime.errors import InputError
from dgdn_runtime.predictor import Predictor

THIS_MACHINE, USUAL_PORT, USUAL_PIXELS = "127.0.0.1", 8000, 25_000_000


@contextlib.contextmanager
def listening(host: str, port: int) -> Iterator[tuple[socket.socket, str]]:
    """An open socket, and its address. Port 0 takes any free one."""
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(
            f"Cannot listen on port {port} of {host}: {error}. Choose another --port."
        ) from None
    with listener:
        # Otherwise each answer's second packet would wait 40 ms for the first to be confirmed.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener, f"http://{shown}:{listener.getsockname()[1]}"


def run(app: Any, listener: socket.socket) -> None:
    """Answer requests until the program is stopped."""
    from dgdn_runtime.connections import Server

    with contextlib.suppress(KeyboardInterrupt):
        Server(app).run([listener])


def serve(
    served: Predictor,
    *,
    port: int = USUAL_PORT,
    host: str = THIS_MACHINE,
    max_pixels: int = USUAL_PIXELS,
) -> None:
    """Print an address, and answer `POST /predict` there until the program is stopped.

    Args:
        served: What `load` gave.
        port: The port, or 0 for any free one.
        host: Where to listen. By default, only this computer can connect.
        max_pixels: A larger image is refused before it is decoded.
    """
    if not 0 < max_pixels <= 10 * USUAL_PIXELS:
        raise InputError(
            f"Expected --max-pixels from 1 to {10 * USUAL_PIXELS:,}. Found: {max_pixels}."
        )
    try:
        from dgdn_runtime.server import create_app
    except ImportError as error:
        raise InputError(
            f"Serving over HTTP needs more packages ({error}). Install dgdn-runtime with its "
            "`serve` extra."
        ) from None
    app = create_app(served, max_pixels)
    with listening(host, port) as (listener, address):
        print(address, flush=True)
        run(app, listener)
