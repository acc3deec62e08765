"""The labelling page's server. Only the browser that was given the address may use it."""

import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse

from dgdn_runtime import InputError
from dgdn_runtime.terminal import printable
from keras_dgdn.labelling.steps import UndoRefusedError

_MAX_BYTES, _FOLDER = 20_000_000, Path(__file__).with_name("page")
# The system's own table of types is not used, since Windows's may call a script plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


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


def create_app(routes: APIRouter, token: str, port: int, page: str = "index.html") -> FastAPI:
    """The application, all of whose addresses start with `/token/`. Each error is a sentence."""
    app, files = FastAPI(openapi_url=None), {path.name: path for path in _FOLDER.iterdir()}
    app.include_router(routes, prefix=f"/{token}")

    @app.get(f"/{token}/{{name}}")
    @app.get(f"/{token}/")
    def static(name: str = page) -> Response:
        if name not in files:
            return lost()
        return Response(files[name].read_bytes(), media_type=_TYPES.get(files[name].suffix))

    @app.exception_handler(404)
    @app.exception_handler(405)
    def lost(*_: object) -> Response:
        return PlainTextResponse("There is no such page. Open the address that was printed.", 404)

    @app.exception_handler(RequestValidationError)
    def confused(*_: object) -> Response:
        return PlainTextResponse("The program did not understand that. Reload the page.", 422)

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        code = 412 if isinstance(error, UndoRefusedError) else 409
        return PlainTextResponse(printable(str(error)), code)

    @app.exception_handler(Exception)
    def failed(*_: object) -> Response:
        return PlainTextResponse("The program failed at that. Its terminal says why.", 500)

    @app.middleware("http")
    async def guard(request: Request, rest: Callable[[Request], Awaitable[Response]]) -> Response:
        refused = _refusal(request, token, port)
        response = PlainTextResponse(refused[1], refused[0]) if refused else await rest(request)
        response.headers.update(_HEADERS)
        return response

    return app
