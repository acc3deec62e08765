"""A model knows the images that it learned from, and is never scored on them."""

import shutil

import numpy as np
import onnx
import pytest
from helpers import TINY, shapes, write_images
from hypothesis import given
from hypothesis import strategies as st

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn.data import known
from keras_dgdn.data.source import Source
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.training.checkpoints import Checkpoint
from keras_dgdn.using import evaluating, opening


def table(path, files, y, **columns):
    rows = zip(files, y, *columns.values(), strict=True)
    lines = [",".join(["file", "label", *columns]), *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines), "utf-8")
    return path


def evaluate(model, images, labels=None):
    said = []
    predictor, reporter = opening.open_predictor(model, novelty=None), Reporter(said.append)
    found = evaluating.evaluate(predictor, "it", Source(images, labels), reporter)
    return found, " ".join(str(each) for each in said)


@pytest.fixture(scope="module")
def solved(tmp_path_factory, dino, greys):
    """A run on 60 images, of which the first 30 have labels."""
    root, (x, y) = tmp_path_factory.mktemp("known"), greys(60)
    names = [path.name for path in write_images(root / "images", x)]
    labels = table(root / "labels.csv", names[:30], y[:30])
    return dgdn.train(root / "images", labels, out=root / "run", backbone=dino), names, x, y


@given(st.lists(st.integers(0, 2**40 - 1), max_size=40))
def test_marks_come_back_from_their_text(marks):
    assert known.unpack(known.pack(np.array(marks, "int64"))).tolist() == sorted(set(marks))


def test_a_million_marks_take_four_megabytes_and_damage_is_noticed(rng):
    text = known.pack(rng.integers(0, 2**40, 1_000_000))
    assert len(text) < 4_000_000
    for damaged in (text[:1000], "not marks"):
        with pytest.raises(ValueError, match="its record of them is damaged"):
            known.unpack(damaged)


@pytest.mark.parametrize("file", ["model.onnx", "model.keras"])
def test_a_lone_file_knows_renamed_and_converted_images(solved, tmp_path, file):
    run, _, x, y = solved
    model = shutil.copy(run.path / file, tmp_path)
    names = [path.name for path in write_images(tmp_path / "moved", x[::-1], ".bmp")][::-1]
    with pytest.raises(ValueError, match="all 30 are images that it was trained on"):
        evaluate(model, tmp_path / "moved", table(tmp_path / "a.csv", names[:30], y[:30]))
    found, said = evaluate(model, tmp_path / "moved", table(tmp_path / "b.csv", names, y))
    assert "30 of the 60 images are not scored" in said
    others = evaluate(model, tmp_path / "moved", table(tmp_path / "c.csv", names[30:], y[30:]))[0]
    assert found == others | {"left_out": 30}


def test_the_files_hold_no_name_and_no_path(solved):
    run, names, *_ = solved
    stated = str(onnx.load(run.path / "model.onnx").metadata_props)
    assert not any(text in stated for text in (names[0], str(run.path.parent)))
    assert (
        len(known.unpack(opening.open_predictor(run.path / "model.onnx").metadata.training_marks))
        == 30
    )


def test_arrays_and_the_group_of_a_training_image_are_left_out(solved, tmp_path, greys):
    (run, names, x, y), (new, truth) = solved, greys(12, seed=1)
    np.savez(tmp_path / "a.npz", x=np.vstack([x[:5], new]), y=np.append(y[:5], truth))
    found = run.evaluate(tmp_path / "a.npz")
    assert (found["images"], found["left_out"]) == (12, 5)
    write_images(tmp_path / "in", np.vstack([x[:1], new]))
    groups = ["a"] * 3 + list(range(10))
    labels = table(tmp_path / "a.csv", names[:13], np.append(y[0], truth), group=groups)
    found = run.evaluate(tmp_path / "in", labels)
    assert (found["images"], found["left_out"]) == (10, 3)


def test_an_unlabeled_image_counts_only_in_the_group_of_a_labeled_one(solved, tmp_path, dino):
    run, names, _, y = solved
    images, groups = run.path.parent / "images", [*range(30), *range(10), *range(40, 60)]
    labels = table(tmp_path / "a.csv", names, [*y[:30], *[""] * 30], group=groups)
    grouped = dgdn.train(images, labels, out=tmp_path / "run", backbone=dino)
    assert grouped.evaluate(images, table(tmp_path / "b.csv", names[30:], y[30:]))["images"] == 20


def test_a_model_of_what_is_normal_knows_all_its_images(solved, tmp_path, dino):
    x = solved[2]
    write_images(tmp_path / "plain", x[:20])
    run = dgdn.train(tmp_path / "plain", out=tmp_path / "run", backbone=dino)
    write_images(tmp_path / "new" / "good", x[:26])
    write_images(tmp_path / "new" / "bad", 255 - x[:4])
    found = run.evaluate(tmp_path / "new")
    assert (found["normal_images"], found["images"], found["left_out"]) == (6, 10, 20)


def test_a_model_without_marks_goes_by_its_run_s_list_for_the_run_s_own_images(solved, tmp_path):
    run, names, x, y = solved
    old = shutil.copytree(run.path, tmp_path / "old")
    graph = onnx.load(old / "model.onnx")
    kept = {each.key: each.value for each in graph.metadata_props if each.key != "training_marks"}
    onnx.helper.set_model_props(graph, kept)
    onnx.save(graph, old / "model.onnx")
    labels = table(tmp_path / "all.csv", names, y)
    assert dgdn.Run(old).evaluate(run.path.parent / "images", labels)["images"] == 30
    write_images(tmp_path / "others", 255 - x)
    assert dgdn.Run(old).evaluate(tmp_path / "others", labels)["images"] == 60


def test_labels_that_a_model_picked_are_not_scored(solved, tmp_path, dino):
    run, names, _, y = solved
    images, picked = run.path.parent / "images", ["model", "guess", "random"] * 10
    labels = table(tmp_path / "a.csv", names[30:], y[30:], picked=picked)
    assert run.evaluate(images, labels)["images"] == 10
    split = ["train"] * 30 + ["test"] * 30
    labels = table(tmp_path / "b.csv", names, y, picked=["model"] * 30 + picked, split=split)
    metrics = dgdn.train(images, labels, out=tmp_path / "run", backbone=dino).metrics
    assert metrics["test"]["images"] == 10


@pytest.fixture
def moved(tmp_path):
    """The images of the model `trained`, of which it had labels for the first 12."""
    x, y = (each[:60] for each in shapes(240))
    files = write_images(tmp_path / "moved", x[::-1])[::-1]
    return [path.name for path in files], np.array(["bar", "pôle", "'=box"])[y]


def test_fit_marks_its_labeled_images_and_a_later_run_inherits_them(run, moved, tmp_path):
    (names, y), images = moved, tmp_path / "moved"
    labels = table(tmp_path / "a.csv", names, y)
    assert evaluate(run / "model.onnx", images, labels)[0]["left_out"] == 12
    split = ["test"] * 4 + ["train"] * 52 + ["test"] * 4
    labels = table(tmp_path / "b.csv", names, y, split=split)
    keywords = {"start_from": run / "model.keras", "steps": 1, "validation": 0.7}
    later = dgdn.train(images, labels, out=tmp_path / "later", **keywords)
    rows = (line.split(",") for line in (later.path / "split.csv").read_text("utf-8").splitlines())
    held = {row[0] for row in rows if row[-1] == "val"}
    assert len(held) > 30
    assert not held & set(names[:12])
    assert later.metrics["test"]["images"] == 4
    with pytest.raises(ValueError, match="was trained on"):
        later.evaluate(images, table(tmp_path / "c.csv", names[:4], y[:4]))


def test_a_teacher_is_not_compared_on_what_it_learned(run, moved, tmp_path):
    (names, y), split = moved, ["train"] * 4 + ["test"] * 30 + ["train"] * 26
    labels = table(tmp_path / "a.csv", names, np.where(np.arange(60) < 4, "", y), split=split)
    teacher = shutil.copy(run / "model.onnx", tmp_path / "teacher.onnx")
    keywords = {"steps": 2, "start_from": "none"}
    student = dgdn.distill(teacher, tmp_path / "moved", labels, out=tmp_path / "small", **keywords)
    assert [student.metrics["distillation"][key] for key in ("images", "labeled")] == [30, 22]
    with pytest.raises(ValueError, match="was trained on"):  # Its teacher told it their labels.
        student.evaluate(tmp_path / "moved", table(tmp_path / "b.csv", names[:4], y[:4]))


@pytest.mark.parametrize(("last", "went_back"), [(0.85, False), (0.4, True)])
def test_images_that_chose_the_weights_set_no_threshold(tmp_path, monkeypatch, last, went_back):
    on_epoch_end = Checkpoint.on_epoch_end

    def scripted(self, epoch, logs):
        on_epoch_end(self, epoch, logs | {"val_accuracy": 0.9 if epoch == 0 else last})

    monkeypatch.setattr(Checkpoint, "on_epoch_end", scripted)
    x, y = shapes(90)
    np.savez(tmp_path / "a.npz", x_train=x[:30], y_train=y[:30], x_val=x[30:], y_val=y[30:])
    run = dgdn.train(tmp_path / "a.npz", out=tmp_path / "run", steps=10, architecture=TINY)
    assert (run.metrics["kept_step"] < run.metrics["steps"]) == went_back
    assert ("dgdn thresholds" in (run.path / "report.html").read_text("utf-8")) != went_back
    if went_back:
        with pytest.raises(ValueError, match="validation images chose this model's weights"):
            dgdn.load(run.path / "model.keras").set_thresholds(recall={"0": 0.8})
    else:
        run.set_thresholds(recall={"0": 0.8})
        assert dgdn_runtime.load(run.path / "model.onnx").metadata.rule == run.model.decider.rule
        assert run.metrics["validation"] == run.evaluate(tmp_path / "a.npz")
        assert run.metrics["validation"]["classes"][0]["recall"] >= 0.8
