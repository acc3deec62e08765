import itertools
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import python, shapes, write_images

import dgdn_runtime
from dgdn_runtime import DeviceError, InputError, session


@pytest.fixture(scope="module")
def served(run):
    return dgdn_runtime.load(run / "model.onnx")


def test_files_folders_bytes_and_arrays_give_what_keras_gives(served, trained, tmp_path):
    x, _ = shapes(150, seed=2)
    paths = write_images(tmp_path / "deep", x)
    for junk in (".DS_Store", "._000.png", "Thumbs.db", "notes.txt"):
        (tmp_path / junk).write_text("junk")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    expected = trained.predict(x, verbose=0)
    for form in (paths, tmp_path, x, list(x), (path.read_bytes() for path in paths)):
        np.testing.assert_allclose(
            [r.probabilities for r in served.predict(form)], expected, atol=1e-4
        )
    (result,) = served.predict(str(paths[1]))
    assert (result.file, result.label) == (str(paths[1]), "pôle")
    assert result.probability == pytest.approx(expected[1, 1], abs=1e-4)
    np.testing.assert_array_equal(served.read(paths[1]), x[1])
    assert served.device == "cpu"


def test_a_stream_reads_only_a_little_ahead(served, tmp_path):
    (path,) = write_images(tmp_path, shapes(1)[0])
    counter = itertools.count()
    stream = served.stream(path for _ in counter)
    assert len(list(itertools.islice(stream, 1000))) == 1000
    assert 1064 < next(counter) < 1700
    stream.close()


def test_several_threads_get_their_own_answers(served, tmp_path):
    paths = write_images(tmp_path, shapes(64)[0])
    expected = [served.predict([path]) for path in paths]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(served.predict, paths * 5)) == expected * 5


def test_bad_images(served, tmp_path):
    paths = write_images(tmp_path, shapes(3)[0])
    paths[1].write_bytes(b"")
    with pytest.raises(InputError, match=r"Cannot read .*001.png"):
        served.predict(paths)
    errors = []
    assert [r.label for r in served.stream(paths, on_error=errors.append)] == ["bar", "=box"]
    assert len(errors) == 1
    with pytest.raises(InputError, match="Expected pixels from 0 to 255"):
        served.predict(shapes(3)[0] / 255)


def test_files_that_are_no_model(run, tmp_path):
    graph = onnx.load(run / "model.onnx")
    for name, properties in {"foreign": {}, "newer": {"dgdn_format": "99"}}.items():
        onnx.helper.set_model_props(graph, properties)
        onnx.save(graph, tmp_path / name)
    (tmp_path / "text").write_text("hello")
    (tmp_path / "empty").touch()
    for name, message in {
        "missing.onnx": "No such file",
        "missing": "The zoo has: ",
        "text": "Found none that loads",
        "empty": "Found none that loads",
        "foreign": "without its metadata",
        "newer": "Found version 99: upgrade",
    }.items():
        with pytest.raises(InputError, match=f"Expected .*{name}.*{message}"):
            dgdn_runtime.load(tmp_path / name)


@pytest.mark.parametrize(
    ("installed", "outcome", "message"),
    [
        (False, "CPUExecutionProvider", "built without it"),
        (True, "CPUExecutionProvider", "libraries that it was built for are missing"),
        (True, RuntimeError("no CUDA-capable device"), "did not start: no CUDA-capable device"),
    ],
)
def test_cuda_never_falls_back_to_the_cpu(run, monkeypatch, installed, outcome, message):
    def start(graph, provider, threads):
        if provider != "CPUExecutionProvider" and isinstance(outcome, Exception):
            raise outcome
        return types.SimpleNamespace(get_providers=lambda: [outcome])

    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"] * installed
    )
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(session, "_session", start)
    with pytest.raises(DeviceError, match=message):
        dgdn_runtime.load(run / "model.onnx", device="cuda")


def test_the_runtime_imports_no_training_stack(run, tmp_path):
    (path,) = write_images(tmp_path, shapes(1)[0])
    script = (
        "import sys, dgdn_runtime;"
        "print(dgdn_runtime.load(sys.argv[1]).predict(sys.argv[2:])[0].label,"
        "{'keras', 'tensorflow', 'jax', 'keras_dgdn', 'onnx'} & set(sys.modules))"
    )
    assert python("-c", script, run / "model.onnx", path) == "bar set()\n"
