import json

import numpy as np
import onnx
import pytest
from helpers import odd_frames, python, shapes, write_images

import dgdn_runtime


@pytest.mark.parametrize("model", ["model.keras", "model.onnx"])
def test_predict_and_evaluate(dgdn, run, trained, model, tmp_path):
    x, y = shapes(6, seed=1)
    expected = trained.predict(x, verbose=0)
    paths = write_images(tmp_path / "[red]loose", x)
    np.savez(tmp_path / "a.npz", x_train=shapes(1)[0], x_test=x, y_test=[*y[:4], 0, -1])
    out = dgdn("predict", run / model, paths[0].parent, tmp_path / "a.npz", "--json")
    rows = [json.loads(line) for line in out.splitlines()]
    assert [row["file"] for row in rows] == [
        *map(str, paths),
        *(f"{tmp_path}/a.npz:x_test[{i}]" for i in range(6)),
    ]
    assert [row["label"] for row in rows] == trained.class_names * 4
    assert [row["probability"] for row in rows] == pytest.approx(
        [*expected.max(axis=1)] * 2, abs=1e-4
    )
    scores = json.loads(dgdn("evaluate", run / model, tmp_path / "a.npz", "--json"))
    assert (scores["images"], scores["error"]) == (5, 0.2)
    # Folders are matched to the model's classes by name, not by position.
    write_images(tmp_path / "some" / "PÔLE", x[[1, 4, 0]])
    write_images(tmp_path / "some" / "=box", x[[2]])
    assert "25.00% on 4 images" in dgdn("evaluate", run / model, tmp_path / "some")


def test_an_unreadable_image_is_named_and_the_rest_are_predicted(dgdn, run, tmp_path):
    paths = write_images(tmp_path / "[red]", shapes(3)[0])
    paths[1].write_bytes(b"")
    assert "1 of the images" in dgdn("predict", run / "model.onnx", tmp_path, fails=True)
    assert [line.split("\t")[1] for line in dgdn.out.splitlines()] == ["bar", "=box"]
    assert str(paths[1]) in dgdn.err


def test_bad_input(dgdn, run, tmp_path):
    x, _ = shapes(3)
    (image, *_) = write_images(tmp_path / "images" / "tree", x)
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.keras").write_text("hello")
    np.savez(tmp_path / "unit.npz", x=x / 255)
    np.savez(tmp_path / "small.npz", x=x[:, :5])
    served, saved = run / "model.onnx", run / "model.keras"
    for arguments, message in [
        (("predict", image, image), "Expected a .keras or .onnx model"),
        (("predict", tmp_path / "text.keras", image), "not a whole Keras model"),
        (("predict", served, tmp_path / "empty"), "Found none"),
        (("predict", served, tmp_path / "unit.npz"), "Expected pixels from 0 to 255"),
        (("predict", served, tmp_path / "small.npz"), "Found shape (3, 5, 12, 1)"),
        (("predict", served, image, "--device", "tpu"), "'cpu' or 'cuda'"),
        (("evaluate", served, tmp_path / "images"), "Found: 'tree'"),
        (("evaluate", served, image.parent), "Found 3 without a label"),
        (("export", served, tmp_path / "a.onnx"), "Expected a .keras model"),
        (("export", saved, saved), "ends in .onnx"),
        (("export", saved, tmp_path / "a.onnx", "--int8"), "pass --images"),
        (("export", saved, tmp_path / "a.onnx", "--int8", "--images", image.parent), "Found 3"),
    ]:
        assert message in dgdn(*arguments, fails=True)
    assert not (tmp_path / "a.onnx").exists()


def test_int8_reports_and_refuses(dgdn, run, tmp_path, rng):
    x, y = shapes(200, seed=4)
    np.savez(tmp_path / "own.npz", x=x)
    out = tmp_path / "int8.onnx"
    report = dgdn("export", run / "model.keras", out, "--int8", "--images", tmp_path / "own.npz")
    assert [line.split()[0] for line in report.splitlines()] == [
        "Size:",
        "Speed:",
        "Agreement:",
        "At",  # What the file's own threshold for `sure` promises.
        "Wrote",
    ]
    assert f"Size: {out.stat().st_size:,} bytes" in report
    kernels = [t for t in onnx.load(out).graph.initializer if len(t.dims) == 4]
    kernels = [t for t in kernels if np.prod(t.dims) > 1]
    assert [t.data_type for t in kernels] == [onnx.TensorProto.INT8] * 3
    served = dgdn_runtime.load(out)
    assert not served.run(odd_frames((12, 12, 1)))["sure"].any()
    assert (
        np.mean(
            [r.label == served.class_names[n] for r, n in zip(served.predict(x), y, strict=True)]
        )
        > 0.95
    )

    # Blends of two classes lie near the boundary, where rounding changes some answers.
    share = rng.random((2000, 1, 1, 1))
    x = shapes(2001, seed=5)[0]
    np.savez(tmp_path / "hard.npz", x=np.uint8(share * x[1:] + (1 - share) * x[:-1]))
    before = out.read_bytes()
    options = ("--int8", "--images", tmp_path / "hard.npz", "--max-changed", 0)
    assert "at most 0.00% of the predictions" in dgdn(
        "export", run / "model.keras", out, *options, fails=True
    )
    assert out.read_bytes() == before


@pytest.mark.parametrize("command", ["--help", "predict"])
def test_help_and_onnx_prediction_import_neither_keras_nor_tensorflow(command, run, tmp_path):
    arguments = [run / "model.onnx", *write_images(tmp_path, shapes(1)[0])] * (command == "predict")
    script = (
        "import atexit, sys, _dgdn_command;"
        "atexit.register(lambda: print({'keras', 'tensorflow', 'matplotlib'} & set(sys.modules)));"
        "_dgdn_command.main()"
    )
    out = python("-c", script, command, *arguments)
    assert ("\tbar\t" if arguments else "Commands:") in out
    assert out.endswith("set()\n")


def test_an_export_without_heat_is_smaller_and_answers_alike(dgdn, run, tmp_path):
    dgdn("export", run / "model.keras", bare := tmp_path / "bare.onnx", "--no-heat")
    paths, x = (run / "model.onnx", bare), shapes(9)[0]
    whole, found = (dgdn_runtime.load(path).predict(x) for path in paths)
    assert [(r.label, r.probability, r.sure) for r in whole] == [
        (r.label, pytest.approx(r.probability), r.sure) for r in found
    ]
    assert (whole[0].heat is None, found[0].heat is None) == (False, True)
    before, after = (len(onnx.load(path).graph.node) for path in paths)
    assert after < before - 10
