"""Stored files of each format version. They were written once, and must never be written again."""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, marked, shapes
from PIL import Image

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn.using.opening import open_predictor

FORMATS = ROOT / "tests" / "formats"


@pytest.mark.parametrize("name", ["patches", "normal", "mean"])
def test_runs_of_version_2_give_their_answers(name):
    backbone = None if name == "mean" else FORMATS / "2" / "backbone.keras"
    run, x = dgdn.Run(FORMATS / "2" / name, backbone=backbone), marked(4, seed=1)[0]
    expected, normal = np.loadtxt(run.path / "answers.txt"), name == "normal"
    served = [np.append(r.novelty if normal else r.probabilities, r.heat) for r in run.predict(x)]
    np.testing.assert_allclose(served, expected, atol=1e-3, rtol=1e-3)
    own = run.model.novelty(x)[:, None] if normal else run.model.predict(x, verbose=0)
    np.testing.assert_allclose(own, expected[:, : own.shape[1]], atol=1e-3, rtol=1e-3)


def test_a_normal_student_of_version_2_gives_its_answers():
    folder, x = FORMATS / "2" / "student", marked(4, seed=1)[0]
    expected, served = np.loadtxt(folder / "answers.txt"), dgdn_runtime.load(folder / "model.onnx")
    found = [np.append(each.novelty, each.heat) for each in served.predict(x)]
    np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3)
    own = dgdn.load(folder / "model.keras").novelty(x)
    np.testing.assert_allclose(own, expected[:, 0], atol=1e-3, rtol=1e-3)


def test_a_run_that_was_stopped_under_version_1_ends_as_it_would_have(tmp_path):
    stopped = FORMATS / "1" / "stopped"
    shutil.copytree(stopped / "unfinished", tmp_path / "run" / "unfinished")
    x, y = shapes(60)
    np.savez(tmp_path / "shapes.npz", x=x, y=np.where(np.arange(60) < 15, y, -1))
    run = dgdn.train(tmp_path / "shapes.npz", out=tmp_path / "run")
    assert "Resuming after step 10." in (run.path / "progress.log").read_text("utf-8")
    found = [each.probabilities for each in run.predict(shapes(4)[0])]
    np.testing.assert_allclose(found, np.loadtxt(stopped / "probabilities.txt"), atol=0.02)


def test_a_run_that_was_stopped_under_version_2_keeps_its_validation_split(tmp_path):
    shutil.copytree(FORMATS / "2" / "stopped" / "unfinished", tmp_path / "run" / "unfinished")
    x, y, _ = marked(150)
    np.savez(tmp_path / "marks.npz", x=x, y=np.where(np.arange(150) < 120, y, -1))
    options = {"backbone": FORMATS / "2" / "backbone.keras", "steps": 10, "architecture": "8@1"}
    run = dgdn.train(tmp_path / "marks.npz", out=tmp_path / "run", **options)
    assert "Resuming after step 1." in (run.path / "progress.log").read_text("utf-8")
    assert (run.metrics["labeled"], run.metrics["validation"]["images"]) == (96, 24)


def test_an_older_classifier_gains_no_fields_and_cannot_promise():
    folder = FORMATS / "2" / "patches"
    stored = open_predictor(
        folder / "model.keras", backbone=folder.parent / "backbone.keras", novelty=None
    )
    assert stored.fields == ["file", "label", "probability"]
    with pytest.raises(ValueError, match="Train it again"):
        stored.model.set_thresholds(max_error=0.1)


@pytest.mark.parametrize("file", ["model.onnx", "model.keras"])
@pytest.mark.parametrize("name", ["thresholds", "tags"])
def test_runs_of_version_3_give_their_answers(name, file):
    run, x = dgdn.Run(FORMATS / "3" / name), marked(4, seed=1)[0]
    backbone = FORMATS / "2" / "backbone.keras" if (name, file[-1]) == ("thresholds", "s") else None
    stored = open_predictor(run.path / file, backbone=backbone, novelty=None)
    results = stored.predict(x * np.uint16([1, 3]) if name == "tags" else x)
    for found, expected in zip(
        results, json.loads((run.path / "answers.json").read_text()), strict=True
    ):
        for field, value in expected.items():
            assert getattr(found, field) == pytest.approx(value, abs=1e-3)
    assert run.metrics["estimate"]["images"] > 20


@pytest.mark.parametrize("name", ["thresholds", "normal"])
def test_onnx_files_of_version_3_give_their_answers(name):
    folder, x = FORMATS / "onnx-3", marked(4, seed=1)[0]
    large = np.concatenate([x, 0 * x[:1]]).repeat(2, axis=1).repeat(3, axis=2)
    expected = json.loads((folder / "answers.json").read_text())[name]
    served = dgdn_runtime.load(folder / f"{name}.onnx")
    outputs = served.run(large)
    for output, values in expected.items():
        np.testing.assert_allclose(np.float64(outputs[output]), values, atol=1e-3, rtol=1e-3)
    results = served.predict(map(Image.fromarray, large[..., 0]))
    if names := served.class_names:
        assert [names.index(each.label) for each in results] == expected["label"]
        assert [each.sure for each in results] == expected["sure"]
    else:
        assert [each.novel for each in results] == expected["label"]


@pytest.mark.parametrize("file", ["model.onnx", "model.keras"])
@pytest.mark.parametrize("name", ["solved", "places", "normal", "masks", "numbers"])
def test_runs_of_version_4_give_their_answers(name, file):
    folder, needed = FORMATS / "4" / name, name != "places" and file == "model.keras"
    backbone = FORMATS / "2" / "backbone.keras" if needed else None
    stored = open_predictor(folder / file, backbone=backbone, novelty=None)
    results = stored.predict(np.load(folder / "images.npy"))
    answers = json.loads((folder / "answers.json").read_text())
    for found, expected in zip(results, answers, strict=True):
        for field, value in expected.items():
            value = np.array(value) if field == "mask" else value
            assert getattr(found, field) == pytest.approx(value, abs=1e-3)
    assert dgdn.Run(folder).metrics["kind"] == ("classes" if name in ("solved", "places") else name)


def test_a_run_of_version_4_takes_new_thresholds(tmp_path):
    folder = shutil.copytree(FORMATS / "4" / "solved", tmp_path / "run")
    dgdn.Run(folder, backbone=FORMATS / "2" / "backbone.keras").set_thresholds(max_error=0.1)
    promised = dgdn.Run(folder).metrics["thresholds"]
    assert (promised["recall"][0]["recall"], promised["max_error"]) == (0.9, 0.1)
    assert "spot" in (folder / "report.html").read_text("utf-8")
