"""Other backends and several devices. Each needs a process of its own: see `devices.py`."""

import importlib.util
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np
import pytest
from helpers import ROOT, python, shapes

import dgdn_runtime
import keras_dgdn as dgdn

SCRIPT = ROOT / "tests" / "devices.py"
# Compiling takes far longer than these few steps do.
JAX = {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
# XLA's older code generator takes a third of the time. XLA aborts on a flag that it does not know.
JAX["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false" * version("jaxlib").startswith("0.10.")


def test_jax_trains_without_tensorflow_and_exports(tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")}
    found = json.loads(python(SCRIPT, "jax-alone", tmp_path, **JAX, **cache))
    assert found["repeatable"]
    assert found["accuracy"] > 0.85
    x = shapes(64)[0][:4]
    expected = found["probabilities"]
    np.testing.assert_allclose(
        dgdn.load(tmp_path / "model.keras").predict(x, verbose=0), expected, atol=1e-4
    )
    script = "import keras_dgdn; keras_dgdn.load('model.keras').export('model.onnx')"
    python("-c", script, cwd=tmp_path, **JAX)
    served = dgdn_runtime.load(tmp_path / "model.onnx").predict(x)
    np.testing.assert_allclose([result.probabilities for result in served], expected, atol=1e-4)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_the_layers_and_the_models_on_pytorch():
    files = ["tests/layers", *(f"tests/models/test_{n}.py" for n in ("as_keras", "every_kind"))]
    words = ["-m", "pytest", "--numprocesses=0", "--quiet", *files]
    assert " passed" in python(*words, cwd=ROOT, KERAS_BACKEND="torch")


def assert_same_updates(found, expected):
    for recipe in ("default", "paper"):
        two, one = np.array(found[recipe]), np.array(expected[recipe])
        assert np.abs(one).max() > 1e-3
        np.testing.assert_allclose(two, one, rtol=2e-3, atol=2e-5, err_msg=recipe)


def test_jax_on_two_devices_and_in_two_processes():
    flags = {"XLA_FLAGS": f"--xla_force_host_platform_device_count=2 {JAX['XLA_FLAGS']}"}
    on_jax = json.loads(python(SCRIPT, "data-parallel", **JAX | flags))
    assert_same_updates(on_jax["two"], on_jax["one"])
    assert on_jax["noise_gap"] > 0.01

    if version("keras").startswith("3.15."):
        pytest.skip("Several processes need Keras 3.16")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def process(rank):
        return json.loads(python(SCRIPT, "process", port, rank, **JAX).splitlines()[-1])

    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(process, range(2)):
            assert_same_updates(found["two"], on_jax["one"])
            assert found["noise_gap"] > 0.01


def test_mirrored_strategy_on_two_devices(tmp_path):
    found = json.loads(python(SCRIPT, "mirrored", tmp_path))
    assert_same_updates(found["two"], found["one"])
    assert found["noise_gap"] > 0.01
    assert dgdn_runtime.load(tmp_path / "model.onnx").class_names == ["0", "1", "2"]
