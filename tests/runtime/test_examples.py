"""Programs without this project's code must decide as `dgdn_runtime` does."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest
from helpers import ROOT, marked, python, write_images
from PIL import Image

import dgdn_runtime
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.rule import Catch, Rule
from keras_dgdn.graphs.finishing import finish

EXAMPLES, FORMATS = ROOT / "export" / "examples", ROOT / "tests" / "formats"
# Its answer follows the colour of one pixel, so any other resizing or order of channels changes it.
ONE_PIXEL = """<ir_version: 8, opset_import: ["" : 17]>
core (uint8[batch, 9, 7, 3] image) => (float[batch, 3] code, float[batch, 3] probabilities) {
    floats = Cast <to = 1> (image)
    flat = Flatten (floats)
    first = Constant <value_ints = [30, 31, 32]> ()
    code = Gather <axis = 1> (flat, first)
    probabilities = Softmax (code)
}"""


@pytest.fixture(params=["colours", "good images"])
def case(request, tmp_path, rng):
    """A model, files of other sizes than its own, and the lines' right labels and verdicts."""
    if request.param == "colours":
        rule = Rule((Catch(2, 0.01, 0.9),), 0.1, 0.9)
        about = Metadata(Preprocessing((9, 7, 3)), ("red", "green", "blue"), rule=rule)
        graph = finish(onnx.parser.parse_model(ONE_PIXEL), about)
        images = [rng.integers(0, 256, (*rng.integers(20, 90, 2), 3), "uint8") for _ in range(40)]
    else:
        older = FORMATS / "2" / "normal" / "model.onnx"
        graph = finish(onnx.load(older), dgdn_runtime.load(older).metadata)
        images = [each.repeat(3, 0).repeat(2, 1) for each in marked(20, seed=1)[0]]
    onnx.save(graph, model := tmp_path / "model.onnx")
    paths = write_images(tmp_path, images)
    large = [np.tile(each, (1 + n % 8, 1 + n % 8, 1)) for n, each in enumerate(images)]
    paths += write_images(tmp_path, large, ".jpg")
    (turned := Image.Exif())[0x0112] = 6
    Image.fromarray(np.squeeze(images[0])).save(tmp_path / "turned.jpg", exif=turned)
    served = dgdn_runtime.load(model)
    results = served.predict([*paths, tmp_path / "turned.jpg"])
    if names := served.class_names:
        expected = [(r.file, names.index(r.label), r.sure) for r in results]
    else:
        expected = [(r.file, int(r.novel), not r.novel) for r in results]
    assert {sure for *_, sure in expected} == {True, False}
    rows = [(file, label, "sure" if sure else "unsure") for file, label, sure in expected]
    return model, names or ["familiar", "novel"], rows


def test_bare_onnx_runtime(case):
    model, names, rows = case
    assert "dgdn" not in (EXAMPLES / "bare_onnxruntime.py").read_text()
    files = [file for file, *_ in rows]
    lines = python(EXAMPLES / "bare_onnxruntime.py", model, *files, PYTHONUTF8="1")
    assert lines.splitlines() == [f"{file}\t{names[n]}\t{sure}" for file, n, sure in rows]


def command(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    if not (shutil.which("cmake") and shutil.which("c++")):
        pytest.skip("CMake or a C++ compiler is not installed")
    build = tmp_path_factory.mktemp("cpp")
    configured = command("cmake", "-S", EXAMPLES / "cpp", "-B", build)
    if any(lack in configured.stderr for lack in ("not find ONNXRUNTIME", "FindOpenCV.cmake")):
        pytest.skip("CMAKE_PREFIX_PATH does not lead to ONNX Runtime's and OpenCV's C++ libraries")
    built = command("cmake", "--build", build)
    assert built.returncode == 0, configured.stderr + built.stdout + built.stderr
    return build / "judge"


def test_cpp_with_opencv(judge, case):
    model, _, rows = case
    done = command(judge, model, *(file for file, *_ in rows))
    assert done.stdout.splitlines() == ["\t".join(map(str, row)) for row in rows], done.stderr
    failed = command(judge, model, model)
    assert (failed.returncode, failed.stderr) == (1, f"Cannot read {model}.\n")
