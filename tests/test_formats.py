"""Stored files of each format version. They were written once, and must never be written again."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, marked, shapes

import dgdn_runtime
import keras_dgdn as dgdn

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
