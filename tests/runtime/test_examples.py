import re
import subprocess
import sys

import httpx
import pytest
from helpers import ROOT, python, shapes, write_images

import dgdn_runtime

EXAMPLES = ROOT / "export" / "examples"


def test_bare_onnx_runtime(run, tmp_path):
    paths = write_images(tmp_path, shapes(3)[0].repeat(2, axis=1).repeat(3, axis=3))
    assert "dgdn" not in (EXAMPLES / "bare_onnxruntime.py").read_text()
    lines = python(EXAMPLES / "bare_onnxruntime.py", run / "model.onnx", *paths, PYTHONUTF8="1")
    results = dgdn_runtime.load(run / "model.onnx").predict(paths)
    assert lines.splitlines() == [f"{r.file}\t{r.label}\t{r.probability:.4f}" for r in results]


@pytest.fixture
def address(run):
    command = [sys.executable, EXAMPLES / "http_server.py", run / "model.onnx", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(
                match[0] for line in server.stderr if (match := re.search(r"http://\S+", line))
            )
        finally:
            server.kill()


def test_the_http_endpoint(address, tmp_path):
    assert address.startswith("http://127.0.0.1:")
    path = write_images(tmp_path, shapes(2)[0])[1]
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        answer = client.post("/predict", content=path.read_bytes()).json()
        assert answer["label"] == "pôle"
        assert 1 / 3 < answer["probability"] <= 1
        assert client.post("/predict", content=b"no image").status_code == 400
        undeclared = (bytes(1_000_001) for _ in range(20))
        assert client.post("/predict", content=undeclared).status_code == 413
