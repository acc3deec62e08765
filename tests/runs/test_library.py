import json
import re

import numpy as np
import pytest
from helpers import ROOT, TINY, class_folders, python, shapes, small_backbone, write_images

import keras_dgdn as dgdn
from keras_dgdn.progress.reports import Progress

COMMAND = "-c", "import _dgdn_command as c; c.main()"


@pytest.fixture
def images(tmp_path):
    class_folders(tmp_path / "images", 24)
    write_images(tmp_path / "images", shapes(30, seed=1)[0])
    return tmp_path / "images"


def test_python_and_the_command_give_one_model(images, tmp_path, capfd):
    reports = []
    options = {"steps": 150, "architecture": TINY, "validation": 0.25, "seed": 3}
    run = dgdn.train(str(images), out=tmp_path / "a", progress=reports.append, **options)
    class_folders(tmp_path / "new", 9, seed=2)
    scores, suggested = run.evaluate(tmp_path / "new"), run.suggest(images, count=4)
    found = dgdn.check(images, validation=0.25)
    assert capfd.readouterr().out == ""
    training = [each for each in reports if each.phase == "Training"]
    assert [each.done for each in training] == sorted(each.done for each in training)
    assert (training[-1].done, set(training[-1].terms)) == (
        1,
        set(run.metrics["history"]) - {"step"},
    )
    assert training[-1].error == 1 - run.metrics["history"]["val_accuracy"][-1]

    flags = [f"--{name}={value}" for name, value in options.items()]
    printed = python(*COMMAND, "train", images, "--out", tmp_path / "b", *flags)
    other = dgdn.Run(tmp_path / "b")
    assert printed == f"{other}\n"
    assert other.metrics | {"seconds": 0} == run.metrics | {"seconds": 0}
    for mine, theirs in zip(run.model.get_weights(), other.model.get_weights(), strict=True):
        np.testing.assert_array_equal(mine, theirs)
    served = other.path / "model.onnx"
    assert json.loads(python(*COMMAND, "evaluate", served, tmp_path / "new", "--json")) == scores
    assert json.loads(python(*COMMAND, "check", images, "--validation=0.25", "--json")) == found
    table = python(*COMMAND, "suggest", served, images, "--count=4").splitlines()
    assert table[1:5] == ["{file},,{guess},{picked}".format(**each) for each in suggested]
    assert [each.label for each in run.predict(tmp_path / "new" / "box")] == ["box"] * 3


@pytest.mark.parametrize("name", ["default", "paper"])
def test_a_run_of_format_version_1_opens(name):
    run = dgdn.Run(ROOT / "tests" / "formats" / "1" / name)
    expected = np.loadtxt(run.path / "probabilities.txt")
    served = [each.probabilities for each in run.predict(shapes(4)[0])]
    np.testing.assert_allclose(served, expected, atol=1e-4)
    assert run.model.class_names == list(run.metrics["classes"])
    assert "report.html" in str(run)


def test_check_read_images_and_train_agree_on_the_size(tmp_path):
    class_folders(tmp_path / "a", 6, scale=lambda x: x.repeat(25, 1).repeat(25, 2))
    for options, side in [
        ({"backbone": "none"}, 64),
        ({"backbone": "any"}, 224),
        ({"size": 20}, 20),
    ]:
        assert dgdn.check(tmp_path / "a", **options)["image_shape"] == [side, side, 1]
        assert dgdn.read_images(tmp_path / "a", **options).image_shape == (side, side, 1)
    run = dgdn.train(tmp_path / "a", out=tmp_path / "run", backbone=small_backbone(), steps=2)
    assert run.metrics["image_shape"] == [224, 224, 1]
    data = dgdn.read_images(tmp_path / "a")
    with pytest.warns(UserWarning, match="Pass `backbone=` to `read_images`"):
        dgdn.ImageVAE(data.image_shape, backbone=small_backbone()).prepare(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"000.png": "bar"}}, "`labels` to be a path"),
        ({"seed": -1}, "`seed` to be a whole number"),
        ({"size": 1.5}, "`size` to be a whole number"),
        ({"validation": "a fifth"}, "`validation` to be a share"),
        ({"recipe": "best"}, "Found: 'best'"),
        ({"head": "tree"}, "Found: 'tree'"),
        ({"progress": "bar"}, "`progress` to be a function"),
        (
            {"size": 2048, "backbone": "none"},
            r"would take about [\d,.]+ GB of memory.* smaller --size",
        ),
        ({"architecture": "900000@3s, 900000@3"}, "GB of memory.* fewer filters"),
    ],
)
def test_bad_keywords_are_named_and_leave_no_run(images, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        dgdn.train(images, out=tmp_path / "new" / "run", **options)
    assert not (tmp_path / "new").exists()


def test_a_folder_that_is_no_finished_run(tmp_path):
    with pytest.raises(ValueError, match="Found no folder"):
        dgdn.Run(tmp_path / "none")
    (tmp_path / "metrics.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="Found version 99: upgrade"):
        dgdn.Run(tmp_path)


def test_a_report_of_progress_reads_as_a_sentence():
    assert (
        str(Progress("Training", 0.9, 40, 0.12)) == "Training 90%, 40 s left. Held-out error 12.0%."
    )
    assert re.fullmatch(r".* 10%, 2 h 5 min left\.", str(Progress("Computing features", 0.1, 7500)))
