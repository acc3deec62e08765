import asyncio
import io
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import onnx
import pytest
from helpers import python, shapes, write_images
from PIL import Image

import dgdn_runtime
from dgdn_runtime import InputError, door, server
from dgdn_runtime.preprocessing import Preprocessing

COMMANDS = [[sys.executable, "-m", "dgdn_runtime"], [Path(sys.executable).with_name("dgdn")]]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_server_as_a_user_starts_it(run, tmp_path, command):
    path = write_images(tmp_path, shapes(2)[0])[1]
    (expected,) = dgdn_runtime.load(run / "model.onnx").predict(path)
    command = [*command, "serve", run / "model.onnx", "--max-pixels", "10000", "--port"]
    with subprocess.Popen([*command, "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                answer = {"label": "pôle", "probability": expected.probability, "sure": True}
                body = client.post("/predict", content=path.read_bytes())
                assert body.json() == {"file": None} | answer
                form = client.post("/predict", files={"any": ("b.png", path.read_bytes())})
                assert form.json() == {"file": "b.png"} | answer
                Image.new("L", (101, 100)).save(large := io.BytesIO(), "PNG")
                for status, request in [
                    (400, {"content": b"no image"}),
                    (400, {"files": {"a": b"1", "b": b"2"}}),
                    (400, {"content": b"1", "headers": {"content-type": "multipart/form-data"}}),
                    (413, {"content": large.getvalue()}),
                    (413, {"content": (bytes(1_000_001) for _ in range(32))}),
                ]:
                    assert client.post("/predict", **request).status_code == status
                assert client.get("/health").json()["status"] == "ok"
                assert "/predict" in client.get("/openapi.json").json()["paths"]
                counts = client.get("/metrics").text.splitlines()
                assert 'dgdn_answers_total{label="pôle"} 2.0' in counts
                assert 'dgdn_refused_total{status="413"} 2.0' in counts
                assert 'dgdn_refused_total{status="400"} 3.0' in counts
            taken = subprocess.run(
                [*command, address.split(":")[2]], capture_output=True, text=True
            )
            assert (taken.returncode, taken.stderr[:20]) == (1, "Error: Cannot listen")
        finally:
            process.kill()


def test_a_full_server_says_so_and_recovers(run, tmp_path, monkeypatch):
    image = write_images(tmp_path, shapes(1)[0])[0].read_bytes()
    monkeypatch.setattr(door, "_WAITING_BYTES", 3 * len(image))
    app = server.create_app(dgdn_runtime.load(run / "model.onnx"), 1000)

    async def statuses(count):
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://own"
        ) as c:
            answers = await asyncio.gather(
                *(c.post("/predict", content=image) for _ in range(count))
            )
        return sorted(each.status_code for each in answers)

    async def both():
        return await statuses(8), await statuses(3)

    assert asyncio.run(both()) == ([200] * 3 + [503] * 5, [200] * 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "is not a number"),
        ({"class_names": '["a"]'}, "`probabilities` does not fit"),
        ({"class_names": "[1, 2, 3]"}, "not text"),
        ({"vocabulary": '["a"]'}, "`tokens` does not fit"),
        ({"preprocessing": '{"image_shape": [9, 12, 1]}'}, "input does not fit"),
        ({"preprocessing": '{"image_shape": [12, 12]}'}, "three whole numbers"),
        ({"rule": '{"catches": [{"number": 3, "threshold": 0, "recall": 0}]}'}, "a class that"),
    ],
)
def test_a_damaged_export_gets_a_clear_error(run, tmp_path, change, message):
    graph = onnx.load(run / "model.onnx")
    onnx.helper.set_model_props(graph, {p.key: p.value for p in graph.metadata_props} | change)
    for weight in graph.graph.initializer:
        if not change and weight.data_type == onnx.TensorProto.FLOAT:
            weight.raw_data = b"\xff" * len(weight.raw_data)
    onnx.save(graph, tmp_path / "m.onnx")
    with pytest.raises(InputError, match=f"m.onnx.*{message}"):
        dgdn_runtime.load(tmp_path / "m.onnx").predict(shapes(2)[0])


def test_pillow_images_and_arrays_are_read_as_their_files(run, tmp_path):
    x, served = shapes(2)[0], dgdn_runtime.load(run / "model.onnx")
    images = [Image.fromarray(each[..., 0]).convert("RGB") for each in x]
    assert served.predict(images) == served.predict(x)
    assert served.predict(images[0]) == served.predict(x[:1])
    with pytest.raises(InputError, match="Expected images"):
        served.predict(7)
    deep = Preprocessing((12, 12, 1), 0, 60_000, 65535)
    np.testing.assert_array_equal(deep.check(x)[0], deep.read(write_images(tmp_path, x)[0]))


@pytest.mark.parametrize(("given", "found"), [("del os.environ[NAME]", "1"), ("", "0")])
def test_telemetry_is_off_unless_the_user_has_set_it(given, found):
    script = f"import os; NAME = 'ORT_DISABLE_TELEMETRY'\n{given}\nimport dgdn_runtime\n"
    assert (
        python("-c", f"{script}print(os.environ[NAME])", ORT_DISABLE_TELEMETRY="0") == f"{found}\n"
    )


def test_a_session_is_told_never_to_fall_back(run, monkeypatch):
    import onnxruntime

    told = []
    monkeypatch.setattr(onnxruntime.InferenceSession, "disable_fallback", lambda s: told.append(s))
    assert dgdn_runtime.load(run / "model.onnx")._session in told
