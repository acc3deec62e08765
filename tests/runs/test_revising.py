"""New thresholds reach all of a run's files, or none."""

import html
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, python, write_images

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn.cli.app import app
from keras_dgdn.report import page
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.using import opening

CLASSES = ["dark", "grey", "pale"]
SOURCE = f"{ROOT}{os.pathsep}{ROOT / 'export'}"


@pytest.fixture(scope="module")
def root(tmp_path_factory, dino, greys):
    root = tmp_path_factory.mktemp("revising")
    for split, (x, y) in (("train", greys(150)), ("test", greys(180, seed=1))):
        for number, name in enumerate(CLASSES):
            write_images(root / "images" / split / name, x[y == number])
    shutil.copytree(root / "images", root / "gone")
    dgdn.train(root / "gone", out=root / "my run", backbone=dino)
    shutil.rmtree(root / "gone")
    return root


@pytest.fixture
def run(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return dgdn.Run(shutil.copytree(root / "my run", tmp_path / "my run"))


def command(*words):
    app(list(map(str, words)), standalone_mode=False)


def files(run):
    return {path.name: path.read_bytes() for path in run.path.iterdir()}


def offered(run, flag):
    found = re.findall("<code>dgdn (.*?)</code>", (run.path / "report.html").read_text("utf-8"))
    return [words for words in map(shlex.split, map(html.unescape, found)) if flag in words]


def section(run, name):
    text = (run.path / "report.html").read_text("utf-8")
    return re.search(f'<section id="{name}">.*?</section>', text, re.DOTALL)[0]


def test_the_report_s_commands_give_the_run_that_train_would_have(run, root, dino, greys):
    before = section(run, "decision")
    command(*(first := offered(run, "--recall")[2]))
    other = next(words for words in offered(run, "--recall") if words[-1][:4] != first[-1][:4])
    command(*other)
    command(*offered(run, "--max-error")[0])
    run.set_thresholds(false_alarms=0.2)
    promises = {"recall": [first[-1], other[-1]], "max_error": 0.1, "false_alarms": 0.2}
    fresh = dgdn.train(root / "images", out="fresh/my run", backbone=dino, **promises)
    assert len(run.metrics["thresholds"]["recall"]) == 2
    for key in ("thresholds", "estimate", "test", "warnings"):
        assert run.metrics[key] == fresh.metrics[key]
    for name in ("decision", "thresholds", "classes", "confusion"):
        assert section(run, name) == section(fresh, name)
    assert section(run, "decision") != before
    assert set(files(run)) == set(files(fresh))
    x = greys(60, seed=2)[0]
    own, expected = (dgdn_runtime.load(r.path / "model.onnx").run(x) for r in (run, fresh))
    stored = opening.open_predictor(run.path / "model.keras", novelty=None)
    assert (own["label"] != own["probabilities"].argmax(axis=1)).any()
    assert stored.metadata == dgdn_runtime.load(fresh.path / "model.onnx").metadata
    for outputs in (expected, stored.run(x)):
        for name, values in outputs.items():
            np.testing.assert_allclose(own[name], values, atol=1e-3)


def test_no_picture_shows_an_answer_that_the_model_no_longer_gives(run, root):
    run.set_thresholds(recall={"grey": 0.95})
    card = r"Predicted <b>(\w+)</b>[^<]*<br><small>(.*?)</small>"
    shown = re.findall(card, section(run, "mistakes") + section(run, "heat"))
    said = run.predict([root / "images" / file for _, file in shown])
    assert len(shown) > 12
    assert [label for label, _ in shown] == [each.label for each in said]


def test_clearing_gives_the_first_run_back(run):
    metrics, about = run.metrics, dgdn_runtime.load(run.path / "model.onnx").metadata
    run.set_thresholds({"grey": 0.9}, 0.1, 0.2)
    assert run.metrics != metrics
    command("thresholds", run.path, "--clear")
    assert dgdn.Run(run.path).metrics == metrics
    assert dgdn_runtime.load(run.path / "model.onnx").metadata == about


def test_export_leaves_the_run_alone_unless_it_writes_the_run_s_own_file(run):
    run.set_thresholds(recall={"dark": 0.9})
    before, model = files(run), run.path / "model.keras"
    command("export", model, "strict.onnx", "--recall", "pale=0.9")
    assert [each.number for each in dgdn_runtime.load("strict.onnx").metadata.rule.catches] == [
        0,
        2,
    ]
    assert files(run) == before
    with pytest.raises(ValueError, match="Expected only thresholds"):
        command("export", model, "my run/model.onnx", "--max-error", "0.1", "--no-novelty")
    command("export", model, "my run/model.onnx", "--max-error", "0.1")
    assert dgdn.Run(run.path).metrics["thresholds"]["max_error"] == 0.1


def test_a_failure_changes_nothing(run, monkeypatch):
    before = files(run)
    with pytest.raises(ValueError, match="held-out labels"):
        run.set_thresholds(recall={"dark": 0.999}, max_error=0.1)
    with RunFolder(run.path).claimed(True), pytest.raises(ValueError, match="still writing"):
        run.set_thresholds(max_error=0.1)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(page, "write_report", full_disk)
    with pytest.raises(OSError, match="No space"):
        run.set_thresholds(max_error=0.1)
    assert files(run) == before


def test_a_change_that_was_cut_short_is_completed(run, monkeypatch):
    replace, names = Path.replace, set(files(run))

    def killed(path, target):
        if target == run.path / "report.html":
            raise SystemExit
        return replace(path, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", killed)
        with pytest.raises(SystemExit):
            run.set_thresholds(max_error=0.1)
    assert json.loads((run.path / "metrics.json").read_text())["thresholds"]["max_error"] is None
    assert dgdn.Run(run.path).metrics["thresholds"]["max_error"] == 0.1
    assert set(files(run)) == names
    assert "within 10%" in (run.path / "report.html").read_text("utf-8")


def test_files_that_are_not_the_run_s_own(run):
    (run.path / "model.onnx").write_text("damaged")
    run.set_thresholds(max_error=0.1)
    assert dgdn_runtime.load(run.path / "model.onnx").metadata.rule.max_error == 0.1
    model = opening.open_model(run.path / "model.keras")
    model.novelty_threshold += 1
    model.save(run.path / "model.keras")
    with pytest.raises(ValueError, match=r"model\.keras has changed since"):
        run.set_thresholds(max_error=0.2)
    (run.path / "answers.npz").write_text("damaged")
    with pytest.raises(ValueError, match="Found a damaged file"):
        run.set_thresholds(max_error=0.2)
    (run.path / "answers.npz").unlink()
    with pytest.raises(ValueError, match=r"earlier release.*dgdn export"):
        run.set_thresholds(max_error=0.2)


def test_a_model_of_what_is_normal_follows_without_keras(root, tmp_path, dino):
    shutil.copytree(root / "images" / "train" / "dark", tmp_path / "in" / "train" / "dark")
    shutil.copytree(root / "images" / "test", tmp_path / "in" / "test")
    run = dgdn.train(tmp_path / "in", out=tmp_path / "run", backbone=dino)
    script = f"""
import sys, _dgdn_command
from keras_dgdn.cli.app import app
app({offered(run, "--false-alarms")[0]}, standalone_mode=False)
assert "keras" not in sys.modules
"""
    assert "At most 20% of the images" in python("-c", script, cwd=tmp_path, PYTHONPATH=SOURCE)
    revised = dgdn.Run(run.path)
    assert revised.metrics["novelty_threshold"] < run.metrics["novelty_threshold"]
    assert run.metrics["test"] != revised.metrics["test"] == revised.evaluate(tmp_path / "in")
