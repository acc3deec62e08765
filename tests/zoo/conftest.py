import http.server
import json
import shutil
import threading

import pytest
from helpers import ROOT

from dgdn_runtime import downloads


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DGDN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "_PAUSES", (0, 0))
    monkeypatch.delenv("DGDN_ZOO", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def tiny(tmp_path):
    """A copy of a tiny preset, in a zoo of its own."""
    folder = shutil.copytree(ROOT / "tests/formats/1/preset", tmp_path / "zoo" / "tiny")
    (folder.parent / "index.json").write_text('["tiny"]')
    return folder


@pytest.fixture
def edit(tiny):
    """Sets fields of that preset's manifest."""
    path = tiny / "preset.json"
    return lambda **fields: path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.fixture
def server(tiny):
    """Serves that zoo. `faults` maps a file's name to a function that answers in its place."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, body, length=None):
            self.send_response(200)
            if length != "none":
                self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            own.requests.append((self.path, self.headers["Authorization"]))
            name = self.path.rpartition("/")[2]
            path = tiny / name if "/resolve/" in self.path else tiny.parent / self.path[1:]
            if not path.is_file():
                self.send_error(404)
            else:
                own.faults.get(name, Handler.answer)(self, path.read_bytes())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.requests, own.faults, own.url = [], {}, f"http://127.0.0.1:{own.server_port}"
        own.handle_error = lambda *_: None  # A client may hang up.
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        yield own
        own.shutdown()
