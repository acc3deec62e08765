import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, class_folders, shapes, write_images
from PIL import Image

import dgdn_runtime

NAMES = ["bar", "box", "pole"]


def test_from_a_folder_to_a_scored_model(dgdn, tmp_path):
    images, run = tmp_path / "images", tmp_path / "new" / "run"
    class_folders(images / "train", 12)
    class_folders(images / "val", 6, seed=1)
    class_folders(images / "test", 30, seed=2)
    write_images(images / "Unlabelled", shapes(60, 3)[0], ".bmp")
    (images / "train" / "bar" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    out = dgdn("train", images, "--out", run, "--steps", 200, "--architecture", TINY)
    assert "Skipped. Cannot read" in dgdn.err
    assert re.search(r"^Training 50%, \d+ s left\. Held-out error [\d.]+%\.$", dgdn.err, re.M)
    assert "switch_kl" not in dgdn.err
    assert "Training 100%. Held-out error" in (run / "progress.log").read_text("utf-8")
    assert sorted(path.name for path in run.iterdir()) == [
        "answers.npz",
        "metrics.json",
        "model.keras",
        "model.onnx",
        "progress.log",
        "report.html",
        "split.csv",
    ]
    metrics = json.loads((run / "metrics.json").read_text())
    assert (metrics["labeled"], metrics["unlabeled"], metrics["steps"]) == (12, 60, 200)
    assert metrics["classes"] == dict.fromkeys(NAMES, 4)
    assert metrics["test"]["error"] < 0.2
    assert f"Test error: {metrics['test']['error']:.2%} on 30" in out
    assert json.loads(dgdn("evaluate", run / "model.onnx", images, "--json")) == metrics["test"]
    assert metrics["unreadable"] == 1
    assert metrics["temperature"] != 1
    kept = metrics["history"]["val_accuracy"][
        metrics["history"]["step"].index(metrics["kept_step"])
    ]
    assert metrics["validation"]["error"] == pytest.approx(1 - kept, abs=1e-6)
    saved_split = ("--labels", run / "split.csv", "--json")
    assert json.loads(dgdn("evaluate", run / "model.onnx", images, *saved_split)) == metrics["test"]

    before = (run / "model.onnx").read_bytes()
    assert "pass --overwrite" in dgdn("train", images, "--out", run, fails=True)
    assert "Found nothing there" in dgdn(
        "train", tmp_path / "no", "--out", run, "--overwrite", fails=True
    )
    assert (run / "model.onnx").read_bytes() == before
    x, y = shapes(9)
    np.savez(tmp_path / "arrays.npz", x=x[..., 0], y=np.minimum(y, 1))
    dgdn(
        "train",
        tmp_path / "arrays.npz",
        "--out",
        run,
        "--overwrite",
        "--minutes",
        0.01,
        "--recipe",
        "vae-d",
        "--verbose",
    )
    assert "code_kl" in dgdn.err
    assert dgdn_runtime.load(run / "model.onnx").class_names == ["0", "1"]


def test_the_demo_as_a_user_runs_it(tmp_path):
    command = [Path(sys.executable).with_name("dgdn"), "demo", "--steps", "200"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    metrics = json.loads((tmp_path / "dgdn-demo" / "metrics.json").read_text())
    assert (metrics["labeled"], metrics["unlabeled"], metrics["test"]["images"]) == (
        100,
        4900,
        1000,
    )
    assert metrics["test"]["error"] < 0.15
    assert f"{metrics['test']['error']:.2%}" in result.stdout
    with Image.open(tmp_path / "dgdn-demo" / "demo.png") as picture:
        assert picture.width == 1000
    assert "The worst mistakes" in (tmp_path / "dgdn-demo" / "report.html").read_text("utf-8")
    # The credit, the count, ten epochs and the export: nothing from TensorFlow.
    assert len(result.stderr.splitlines()) == 13, result.stderr


def test_bad_input_is_named_and_leaves_no_run(dgdn, tmp_path):
    x, y = shapes(6)
    (tmp_path / "empty").mkdir()
    write_images(tmp_path / "loose", x[:1])
    write_images(tmp_path / "one" / "cat", x)
    (tmp_path / "text.npz").write_text("hello")
    for name, arrays in {
        "keys": {"images": x},
        "flat": {"x": x.reshape(6, -1), "y": y},
        "blank": {"x": x},
        "short": {"x": x, "y": y[:5]},
        "range": {"x": x, "y": y, "class_names": ["a", "b"]},
        "nan": {"x": x * np.nan, "y": y},
        "objects": {"x": x, "y": np.array([None] * 6)},
    }.items():
        np.savez(tmp_path / f"{name}.npz", **arrays)
    for name, message in {
        "empty": "Found none",
        "loose": "at least two images to train on. Found 1",
        "text.npz": "Found a damaged file",
        "missing.npz": "No such file",
        "keys.npz": "x or x_train",
        "flat.npz": "Found: (6, 144)",
        "short.npz": "Found shape (5,)",
        "range.npz": "from 0 to 1, or -1 for no label. Found 2 for image 2",
        "nan.npz": "Found NaN",
        "objects.npz": "Python objects",
    }.items():
        assert message in dgdn("train", tmp_path / name, "--out", tmp_path / "run", fails=True)
    one = ["train", tmp_path / "one", "--out", tmp_path / "run", "--head", "svm"]
    assert "two or more classes. Found only 'cat'" in dgdn(*one, fails=True)
    blank = ["train", tmp_path / "blank.npz", "--out", tmp_path / "run", "--head", "svm"]
    assert "Found 6 images to train on, and none has a label" in dgdn(*blank, fails=True)
    assert "Found a file" in dgdn("demo", "--out", tmp_path / "text.npz", fails=True)
    assert "Cannot write" in dgdn("demo", "--out", tmp_path / "text.npz" / "run", fails=True)
    assert not (tmp_path / "run").exists()
