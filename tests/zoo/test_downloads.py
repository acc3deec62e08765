import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import python, shapes

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime import InputError, downloads, presets

CLASSES = ["bar", "pole", "box"]


def files_in(cache):
    return sorted(path.name for path in cache.rglob("*") if path.is_file())


def test_a_download_shows_progress_and_is_made_once(server, capsys):
    assert dgdn.from_preset(f"{server.url}/tiny").class_names == CLASSES
    assert "Downloading model.keras: 100% of" in capsys.readouterr().err
    for ending in ("", "/", "/preset.json"):
        presets.find(f"{server.url}/tiny{ending}").file("model.keras")
    assert [path for path, _ in server.requests if "model" in path] == ["/tiny/model.keras"]
    assert capsys.readouterr().err == ""


def test_the_cache_serves_when_the_server_is_gone(server, capsys):
    first = dgdn_runtime.load(url := f"{server.url}/tiny").predict(x := shapes(3)[0])
    server.shutdown()
    server.server_close()
    assert dgdn_runtime.load(url).predict(x) == first
    assert "Using the cached copy" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"Cannot download .*model.keras: .*refused"):
        dgdn.from_preset(url)


def endless(handler, body):
    handler.answer(body, "none")
    while True:
        handler.wfile.write(body)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda handler, body: handler.answer(body[:999], len(body)), "cut short"),
        (lambda handler, body: handler.answer(body[:999], "none"), "cut short at 999 of"),
        (lambda handler, body: None, "cut short"),
        (lambda handler, body: handler.send_error(403), "refused with status 403"),
        (lambda handler, body: handler.send_error(503), "refused with status 503"),
        (lambda handler, body: handler.answer(body[::-1]), "SHA-256.*altered"),
        (endless, "SHA-256.*altered"),
    ],
)
def test_a_bad_download_leaves_nothing_and_the_next_one_works(server, cache, fault, message):
    server.faults["model.onnx"] = fault
    with pytest.raises(InputError, match=f"tiny/model.onnx.*{message}"):
        dgdn_runtime.load(f"{server.url}/tiny")
    assert files_in(cache) == []
    server.faults.clear()
    assert dgdn_runtime.load(f"{server.url}/tiny").class_names == CLASSES


def test_a_server_that_stalls(server, monkeypatch):
    done = threading.Event()
    monkeypatch.setattr(downloads, "_PATIENCE_SECONDS", 0.2)
    server.faults["preset.json"] = lambda *_: done.wait(20)
    with pytest.raises(InputError, match=r"Cannot download .* timed out"):
        presets.find(f"{server.url}/tiny")
    done.set()


def test_two_downloads_at_once(server, tiny, cache):
    both = threading.Barrier(2, timeout=20)

    def in_step(handler, body):
        handler.answer(body[:999], len(body))
        both.wait()
        handler.wfile.write(body[999:])

    server.faults["model.onnx"] = in_step
    with ThreadPoolExecutor(2) as pool:
        paths = set(pool.map(lambda url: presets.find(url).onnx(), [f"{server.url}/tiny"] * 2))
    assert [path.read_bytes() for path in paths] == [(tiny / "model.onnx").read_bytes()]
    assert len(files_in(cache)) == 2  # With the manifest.


def test_a_damaged_cache_mends_itself(server, tiny):
    path = presets.find(url := f"{server.url}/tiny").onnx()
    path.write_bytes(path.read_bytes()[::-1])
    assert presets.find(url).onnx().read_bytes() == (tiny / "model.onnx").read_bytes()


def test_a_new_version_that_is_bad_does_not_replace_the_cached_one(server, tiny, edit):
    good = presets.find(url := f"{server.url}/tiny").onnx()
    files = json.loads((tiny / "preset.json").read_text())["files"]
    files["model.onnx"]["sha256"] = "0" * 64
    edit(files=files)
    with pytest.raises(InputError, match="altered"):
        presets.find(url).onnx()
    server.faults["preset.json"] = lambda handler, _: handler.send_error(500)
    assert presets.find(url).onnx() == good


@pytest.mark.parametrize("name", ["../out", "a/../../out", "/out", "..\\out", "C:out", "..", ""])
def test_a_manifest_cannot_name_a_file_outside_its_folder(server, tiny, edit, cache, name):
    files = json.loads((tiny / "preset.json").read_text())["files"]
    edit(files=files | {name: files["model.onnx"]})
    for source in (tiny, f"{server.url}/tiny"):
        with pytest.raises(InputError, match="no plain file name"):
            dgdn_runtime.load(source)
    assert (len(server.requests), files_in(cache)) == (1, [])


def test_a_hub_s_address_and_token(server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert dgdn_runtime.load("hf://some/repo@refs/pr/1").class_names == CLASSES
    presets.find("hf://some/repo")

    def to(place):
        def redirect(handler, _):
            server.faults.clear()
            handler.send_response(302)
            handler.send_header("Location", f"{place}/tiny/preset.json")
            handler.end_headers()

        return redirect

    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    for place in ("", server.url.replace("127.0.0.1", "localhost")):
        server.faults["preset.json"] = to(place)
        presets.find("hf://some/repo@v2")
    assert server.requests == [
        ("/some/repo/resolve/refs%2Fpr%2F1/preset.json", "Bearer secret"),
        ("/some/repo/resolve/refs%2Fpr%2F1/model.onnx", "Bearer secret"),
        ("/some/repo/resolve/main/preset.json", "Bearer secret"),
        ("/some/repo/resolve/v2/preset.json", "Bearer secret"),
        ("/tiny/preset.json", "Bearer secret"),
        ("/some/repo/resolve/v2/preset.json", "Bearer secret"),
        ("/tiny/preset.json", None),
    ]


def test_the_token_file_and_the_offline_switch(server, tmp_path):
    (tmp_path / "token").write_text("stored\n")
    script = "import dgdn_runtime; print(dgdn_runtime.load('hf://some/repo').class_names)"
    hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_TOKEN": ""}
    assert python("-c", script, **hub) == python("-c", script, **hub, HF_HUB_OFFLINE="1")
    assert [token for _, token in server.requests] == ["Bearer stored"] * 2


def test_a_busy_server_is_asked_again(server):
    server.faults["model.onnx"] = lambda handler, _: (
        server.faults.clear() or handler.send_error(503)
    )
    assert dgdn_runtime.load(f"{server.url}/tiny").class_names == CLASSES


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://models.invalid/a", "Expected an https:// address"),
        ("file:///models/a", "Expected an https:// address"),
        ("hf://owner", "Expected hf://owner/repo"),
        ("https://[", "Expected an address"),
    ],
)
def test_addresses_that_are_refused_unasked(address, message):
    with pytest.raises(InputError, match=message):
        downloads.below(address)


def test_dgdn_zoo_names_a_folder_or_an_address(server, tiny, monkeypatch):
    for zoo, message in [(tiny.parent, "The zoo has: tiny"), (f"{server.url}/", "status 404")]:
        monkeypatch.setenv("DGDN_ZOO", str(zoo))
        assert dgdn.list_presets() == ["tiny"]
        assert dgdn_runtime.load("tiny").class_names == CLASSES
        with pytest.raises(InputError, match=message):
            dgdn.from_preset("mnist-100")
    (tiny.parent / "index.json").write_text('["../tiny"]')
    with pytest.raises(InputError, match="Expected a JSON list of presets' names"):
        dgdn.list_presets()
    monkeypatch.setenv("DGDN_ZOO", str(tiny / "none"))
    with pytest.raises(InputError, match="Expected DGDN_ZOO to be a folder or an address"):
        dgdn.list_presets()
