"""From a few labels to thresholds, and on to what `predict` does with them."""

import dataclasses
import json

import numpy as np
import pytest
from helpers import faint, odd_frames, shapes, small_backbone, write_images
from PIL import Image

import dgdn_runtime
import keras_dgdn
from keras_dgdn.using import sorting


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder, (x, y) = tmp_path_factory.mktemp("judged"), faint(300, 0)
    paths = write_images(folder / "images", x)
    rows = [f"{p.name},{['good', 'spot'][y[i]]},{i // 2}\n" for i, p in enumerate(paths[:120])]
    (folder / "labels.csv").write_text("file,label,group\n" + "".join(rows))
    return keras_dgdn.train(
        folder / "images",
        folder / "labels.csv",
        out=folder / "run",
        backbone=small_backbone(side=24).save(folder / "small.keras") or folder / "small.keras",
        steps=5,
        recall={"spot": 0.9},
    )


def test_all_labels_train_and_the_estimate_and_the_recall_hold(judged):
    (x, y), estimate = faint(600, 1), judged.metrics["estimate"]
    assert judged.metrics["labeled"] == estimate["images"] == 120
    assert estimate["method"] == "cross-validation"
    results = judged.predict(x)
    flagged = np.array([each.label == "spot" for each in results])
    assert estimate["interval"][0] < np.mean(flagged != y) < estimate["interval"][1]
    likeliest = np.array([each.probabilities.argmax() for each in results])
    assert flagged[y == 1].mean() > max(0.82, likeliest[y == 1].mean())
    wrong = (flagged != y)[[each.sure for each in results]]
    assert wrong.sum() <= 0.1 * len(wrong)
    assert "To find 90% of 'spot'" in str(judged)
    assert "At most 10% of the sure answers will be wrong" in str(judged)
    assert "Of 100 defects" in (judged.path / "report.html").read_text("utf-8")


def test_export_adds_thresholds_without_training(dgdn, judged, tmp_path):
    stored, out = judged.path / "model.keras", tmp_path / "new.onnx"
    said = dgdn("export", stored, out, "--max-error", "10%", "--false-alarms", 0.1)
    assert "To find 90% of 'spot'" in said
    assert "go to a person" in said
    x, y = faint(2000, 2)
    results = dgdn_runtime.load(out).predict(x)
    assert 0.04 < np.mean([each.novel for each in results]) < 0.16
    assert not any(each.sure and each.novel for each in results)
    wrong = [
        (each.label == "spot") != truth for each, truth in zip(results, y, strict=True) if each.sure
    ]
    assert len(wrong) > 100
    assert np.mean(wrong) < 0.13
    assert "needs 99 held-out" in dgdn("export", stored, out, "--recall", "spot=0.99", fails=True)
    assert "takes 999 held-out" in dgdn("export", stored, out, "--false-alarms", 0.001, fails=True)


@pytest.mark.parametrize("model", ["model.onnx", "model.keras"])
def test_black_frames_are_novel_never_sure_and_raise_a_warning(dgdn, judged, tmp_path, model):
    write_images(tmp_path / "new", [*faint(10, 3)[0], *np.zeros((10, 24, 24), "uint8")])
    out = dgdn(
        "predict", judged.path / model, tmp_path / "new", "--json", "--sort-into", tmp_path / "to"
    )
    rows = [json.loads(line) for line in out.splitlines()]
    assert [(row["novel"], row["sure"]) for row in rows[10:]] == [(True, False)] * 10
    unsure = sum(not row["sure"] for row in rows)
    assert f"Unsure: {unsure} " in dgdn.err
    assert "Warning: far more images are novel" in dgdn.err
    assert len(list((tmp_path / "to" / "unsure").iterdir())) == unsure
    assert sum(row["novel"] for row in rows[:10]) < 3
    assert all(row["probability"] >= 0.9 for row in rows if row["sure"])
    write_images(tmp_path / "usual", faint(100, 4)[0])
    dgdn("predict", judged.path / model, tmp_path / "usual")
    assert dgdn.err.startswith("100 images: ")
    assert "Warning" not in dgdn.err


def test_an_int8_file_makes_the_promises_again(dgdn, judged, tmp_path):
    stored, out = judged.path / "model.keras", tmp_path / "small.onnx"
    said = dgdn("export", stored, out, "--int8", "--max-changed", 1, "--false-alarms", 0.1)
    assert "To find 90% of 'spot'" in said
    served, (x, y) = dgdn_runtime.load(out), faint(1000, 2)
    exact = dgdn_runtime.load(judged.path / "model.onnx").metadata.rule
    assert served.metadata.rule.catches[0].threshold != exact.catches[0].threshold
    found = served.run(x)
    assert found["label"][y == 1].mean() > 0.82
    assert 0.01 < found["novel"].mean() < 0.1
    assert not served.run(odd_frames((24, 24, 1)))["sure"].any()


def test_promises_are_refused_before_training(dgdn, judged, tmp_path):
    folder = judged.path.parent
    alone = ["train", folder / "images", "--out", tmp_path / "run"]
    labeled = [*alone, "--labels", folder / "labels.csv"]
    assert "needs 99 held-out labels, and it has 60" in dgdn(
        *labeled, "--recall", "spot=.99", fails=True
    )
    split = dgdn(*labeled, "--recall", "spot=.95", "--validation", 0.2, fails=True)
    assert "needs 19 held-out labels, and it has 12" in split
    assert "two or more classes" in dgdn(*alone, "--max-error", 0.1, fails=True)
    assert "takes 99 held-out images" in dgdn(*alone, "--false-alarms", 0.01, fails=True)
    assert not (tmp_path / "run").exists()


def test_sorting_never_overwrites_and_keeps_equal_names_apart(dgdn, run, tmp_path):
    x, to = shapes(6)[0], tmp_path / "to"
    sources = [
        write_images(tmp_path / "in" / name, x[[row]])[0]
        for name, row in zip("abc", (0, 3, 0), strict=True)
    ]
    (to / "bar").mkdir(parents=True)
    (to / "bar" / "000.png").write_text("mine")
    for _ in range(2):
        dgdn("predict", run / "model.onnx", tmp_path / "in", "--sort-into", to)
        copies = [(to / "bar" / f"000 ({n}).png").read_bytes() for n in (2, 3, 4)]
        assert copies == [path.read_bytes() for path in sources]
        assert len(list(to.rglob("*.png"))) == 4
    assert (to / "bar" / "000.png").read_text() == "mine"
    inside = dgdn("predict", run / "model.onnx", tmp_path, "--sort-into", to, fails=True)
    assert "taken for images" in inside


def test_any_class_gets_a_plain_folder_of_its_own(run, tmp_path):
    names = (
        "..",
        "../up",
        "/abs",
        "a/b",
        "a_b",
        "Unsure",
        "NUL",
        ".hidden",
        "x" * 300,
        "x" * 301,
        "",
    )
    served = dgdn_runtime.load(run / "model.onnx")
    (result,) = served.predict(write_images(tmp_path / "in", shapes(1)[0]))
    served.metadata = dataclasses.replace(served.metadata, class_names=names)
    sorter = sorting.Sorter(served, [tmp_path / "in"], to := tmp_path / "deep" / "to")
    for name in names:
        sorter(dataclasses.replace(result, label=name))
    copies = list((tmp_path / "deep").rglob("*.png"))
    assert [copy.parent.parent for copy in copies] == [to] * len(names)
    assert not {"unsure", "nul"} & {copy.parent.name.lower() for copy in copies}


def test_control_characters_never_reach_the_terminal(dgdn, run, tmp_path):
    folder = tmp_path / "images" / "bar"
    folder.mkdir(parents=True)
    Image.fromarray(shapes(1)[0][0, ..., 0]).save(folder / "a\x1b[2J\nb.png")
    (folder / "cut\x1b[2J.png").touch()
    dgdn("predict", run / "model.onnx", folder, fails=True)
    shown = dgdn.out + dgdn.err + dgdn("check", folder.parent, fails=True) + dgdn.out
    assert "a\\x1b[2J\\nb.png\tbar" in shown
    assert "\x1b" not in shown
    (tmp_path / "split.csv").write_text('file,label\n"bar/a\x1b[2J\nb.png",pôle\n', "utf-8")
    assert keras_dgdn.check(folder.parent, tmp_path / "split.csv")["classes"] == {"pôle": 1}
