import csv
import shlex
import shutil

import numpy as np
import onnxruntime
import pytest
from helpers import (
    class_folders,
    faint,
    hottest,
    marked,
    odd_frames,
    python,
    shapes,
    small_backbone,
    write_images,
)

import keras_dgdn as dgdn

COMMAND = "-c", "import _dgdn_command as c; c.main()"


@pytest.fixture(scope="module")
def inspected(tmp_path_factory):
    """A folder of marked and plain images, a table with a few labels, and a backbone's file."""
    folder = tmp_path_factory.mktemp("it's marked")
    x, y, _ = marked(200)
    names = [path.name for path in write_images(folder / "images", x)]
    rows = [f"{names[i]},{['good', 'mark'][y[i]]},train" for i in range(20)]
    rows += [f"{names[i]},{['good', 'mark'][y[i]]},test" for i in range(160, 200)]
    (folder / "labels.csv").write_text("\n".join(["file,label,split", *rows]))
    small_backbone(side=24).save(folder / "backbone.keras")
    return folder


def test_the_command_that_train_names_gives_a_student_with_heat(inspected):
    given = inspected / "images", inspected / "labels.csv"
    teacher = dgdn.train(
        *given, out=inspected / "run", backbone=inspected / "backbone.keras", steps=2
    )
    words = shlex.split(str(teacher).rpartition("run: dgdn ")[2])
    printed = python(*COMMAND, *words, "--steps=150")
    student = dgdn.Run(inspected / "run-small")
    assert printed == f"{student}\n"
    assert "about as good as its teacher. On 40 labeled test images" in printed
    both = student.metrics["distillation"]
    assert both["teacher"]["error"] == teacher.metrics["test"]["error"]
    assert both["student"]["error"] == student.metrics["test"]["error"] == 0
    assert both["student"]["bytes"] == (student.path / "model.onnx").stat().st_size < 2e6
    assert "Beside its teacher" in (student.path / "report.html").read_text("utf-8")
    assert len(student.model.decider.held_out.y) == 10  # So `dgdn export --recall` works on it.
    x, _, places = marked(20, seed=1)
    results = student.predict(x[1::2])
    gaps = [
        np.abs(hottest(r.heat, (24, 24)) - at).max()
        for r, at in zip(results, places[1::2], strict=True)
    ]
    assert np.median(gaps) < 3
    assert student.model.backbone is None
    assert student.model.reconstruct(x).shape == x.shape


def test_a_student_makes_its_teacher_s_promises_again(inspected, tmp_path):
    x, y = faint(400, 0)
    paths, table = write_images(images := tmp_path / "images", x), tmp_path / "labels.csv"
    rows = [f"{p.name},{['good', 'spot'][y[i]]},{i // 4}\n" for i, p in enumerate(paths[:160])]
    table.write_text("file,label,group\n" + "".join(rows))
    how = {"backbone": inspected / "backbone.keras", "recall": {"spot": 0.9}}
    teacher, out = dgdn.train(images, table, out=tmp_path / "run", **how), tmp_path / "small"
    with pytest.raises(ValueError, match="needs 9 held-out labels, and it has 0"):
        dgdn.distill(teacher, images, out=out)
    with pytest.raises(ValueError, match="these 80 come from 40 groups"):
        dgdn.distill(teacher, images, table, out=out, recall="spot=0.99")
    moved = shutil.copy(teacher.path / "model.onnx", tmp_path)
    with pytest.raises(ValueError, match="needs 9 held-out labels, and it has 0"):
        dgdn.distill(moved, images, table, out=out)
    assert not out.exists()
    student = dgdn.distill(teacher, images, table, out=out, steps=100, max_error=0.2)
    promised = student.metrics["thresholds"]
    assert (promised["recall"][0]["recall"], promised["max_error"]) == (0.9, 0.2)
    assert student.metrics["distillation"]["labeled"] == 0  # The teacher has learned them all.
    assert not {"validation", "estimate"} & student.metrics.keys()
    assert "of the answers are wrong" not in (out / "report.html").read_text("utf-8")
    with (out / "split.csv").open(encoding="utf-8-sig") as file:
        held = [row for row in csv.DictReader(file) if row["label"] and row["split"] == "val"]
    assert len(held) == len(student.model.decider.held_out.y) == 4 * len({r["group"] for r in held})
    assert student.metrics["distillation"]["known_labels"] == len(held)
    student.set_thresholds(max_error=0.2)
    assert "estimate" not in dgdn.Run(out).metrics
    x, y = faint(600, 1)
    session = onnxruntime.InferenceSession(out / "model.onnx")
    label, sure = session.run(["label", "sure"], {"image": x})
    assert label[y == 1].mean() > 0.82
    assert np.sum((label != y) & sure) <= 0.2 * sure.sum()
    assert not session.run(["sure"], {"image": odd_frames((24, 24, 1))})[0].any()
    model = dgdn.load(out / "model.keras")
    model.set_thresholds(recall={"spot": 0.95})
    assert model.decider.rule.catches[0].threshold < student.model.decider.rule.catches[0].threshold


def test_the_student_of_a_normal_model_has_its_own_threshold(inspected, tmp_path):
    write_images(tmp_path / "images" / "good", marked(600)[0][::2])
    write_images(tmp_path / "images", marked(200, seed=2)[0][1::2])  # These have no label.
    teacher = dgdn.ImageVAE((24, 24, 1), backbone=inspected / "backbone.keras", seed=0)
    teacher.fit(marked(400)[0][::2], steps=2, verbose=0)
    teacher.normal_class = "good"
    teacher.set_thresholds(false_alarms=0.05)
    teacher.novelty_scale.threshold.assign(1e6)  # So the teacher flags none of them.
    teacher.export(export := tmp_path / "model.onnx", novelty=True)
    rows = "".join(f"good/{i:03}.png,good,,train\n" for i in range(300))
    (tmp_path / "split.csv").write_text(f"file,label,group,split\n{rows}")
    student = dgdn.distill(export, tmp_path / "images", out=tmp_path / "small", steps=150)
    x, y, places = marked(100, seed=1)
    results = student.predict(x)
    flagged = np.array([each.novel for each in results])
    assert flagged[y == 1].mean() > 0.9
    assert flagged[y == 0].mean() < 0.15
    gaps = [np.abs(hottest(results[i].heat, (24, 24)) - places[i]).max() for i in range(1, 100, 2)]
    assert np.median(gaps) < 4
    boxes = [
        (np.reshape(r.regions[0].box, (2, 2)), p[::-1])
        for r, p in zip(results[1::2], places[1::2], strict=True)
        if r.novel
    ]
    assert np.mean([((box[0] <= at + 2) & (at - 2 <= box[1])).all() for box, at in boxes]) > 0.9
    assert all(each.novel for each in student.predict(odd_frames((24, 24, 1))))
    assert student.metrics["thresholds"]["false_alarms"] == 0.05
    assert len(np.unique(student.model.decider.novelty_units)) >= 19
    loaded = dgdn.Run(student.path).model
    np.testing.assert_allclose(
        loaded.novelty(x), [r.novelty for r in results], rtol=1e-3, atol=1e-2
    )
    write_images(tmp_path / "new" / "good", x[y == 0])
    write_images(tmp_path / "new" / "mark", x[y == 1])
    assert student.evaluate(tmp_path / "new")["auroc"] > 0.95
    with pytest.raises(ValueError, match="only a teacher can teach"):
        loaded.fit(x)


def test_a_stopped_student_ends_as_an_unbroken_one(run, tmp_path):
    np.savez(images := tmp_path / "shapes.npz", x=shapes(90)[0])
    teacher, phases = run / "model.onnx", []

    def stop(report):
        if report.terms and report.done > 0.4:
            raise KeyboardInterrupt

    whole = dgdn.distill(teacher, images, out=tmp_path / "a", steps=10)
    with pytest.raises(KeyboardInterrupt):
        dgdn.distill(teacher, images, out=tmp_path / "b", steps=10, progress=stop)
    with pytest.raises(ValueError, match="Found a change of steps"):
        dgdn.distill(teacher, images, out=tmp_path / "b", steps=11)
    resumed = dgdn.distill(teacher, images, out=tmp_path / "b", steps=10, progress=phases.append)
    assert "Trying changed images" not in {each.phase for each in phases}
    for mine, theirs in zip(whole.model.get_weights(), resumed.model.get_weights(), strict=True):
        np.testing.assert_array_equal(mine, theirs)
    assert not (tmp_path / "b" / "unfinished").exists()


def test_a_poor_student_is_called_so(run, tmp_path):
    write_images(images := tmp_path / "images" / "monday", shapes(90)[0])
    poor = dgdn.distill(
        run / "model.keras",
        images.parent,
        out=tmp_path / "small",
        steps=2,
        size=2,
        start_from="none",
    )
    assert (poor.metrics["labeled"], poor.metrics["distillation"]["good_enough"]) == (0, False)
    assert "not good enough to replace its teacher" in str(poor)
    assert "not good enough to replace" in (poor.path / "report.html").read_text("utf-8")


def test_what_cannot_be_distilled_is_named(run, captioner, tmp_path):
    class_folders(images := tmp_path / "images", 9)  # The teacher has only one of these classes.
    out, teacher = tmp_path / "small", run / "model.onnx"
    shutil.copytree(run, tmp_path / "own")
    for arguments, options, message in [
        ((captioner, images), {}, "gives captions"),
        ((3, images), {}, "Expected the teacher to be a run"),
        ((tmp_path / "none.onnx", images), {}, "Found nothing"),
        ((teacher, images), {}, "Expected the model's classes"),
        ((teacher, images), {"backbone": "any"}, "Expected no --backbone"),
        ((teacher, images / "bar"), {"start_from": "mnist-vae"}, "Expected --start-from to be"),
        ((teacher, images / "bar"), {"size": 0}, "`size`"),
        ((tmp_path / "own" / "model.onnx", images), {"out": tmp_path / "own"}, "the teacher's"),
    ]:
        with pytest.raises(ValueError, match=message):
            dgdn.distill(*arguments, **{"out": out, "overwrite": True} | options)
    assert not out.exists()
