from helpers import ROOT, python, shapes, write_images

import dgdn_runtime

EXAMPLES = ROOT / "export" / "examples"


def test_bare_onnx_runtime(run, tmp_path):
    paths = write_images(tmp_path, shapes(3)[0].repeat(2, axis=1).repeat(3, axis=3))
    assert "dgdn" not in (EXAMPLES / "bare_onnxruntime.py").read_text()
    lines = python(EXAMPLES / "bare_onnxruntime.py", run / "model.onnx", *paths, PYTHONUTF8="1")
    results = dgdn_runtime.load(run / "model.onnx").predict(paths)
    assert lines.splitlines() == [f"{r.file}\t{r.label}\t{r.probability:.4f}" for r in results]
