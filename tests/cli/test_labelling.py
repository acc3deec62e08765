import csv
import io
import json

import numpy as np
import pytest
from helpers import shapes, write_images

import keras_dgdn


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def test_suggest_fill_in_and_train_on_with_a_new_class(dgdn, run, trained, tmp_path):
    x, y = shapes(39, seed=7)
    images, table = tmp_path / "images", tmp_path / "next.csv"
    for number, name in enumerate(trained.class_names):
        write_images(images / name, x[:6][y[:6] == number])
    for path in write_images(images, x[6:]):
        path.rename(path.with_name(f"={path.name}"))
    dgdn("suggest", run / "model.onnx", images, "--count", 5, "--out", table)
    rows = rows_of(table)
    assert [row["label"] for row in rows] == [""] * 5 + ["'=box"] * 2 + ["bar"] * 2 + ["pôle"] * 2
    assert len({row["file"] for row in rows if row["file"].startswith("'=0")}) == 5
    assert "exists" in dgdn("suggest", run / "model.onnx", images, "--out", table, fails=True)

    for row in rows[:4]:
        row["label"] = "new"
    with table.open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    options = ["--labels", table, "--start-from", run / "model.keras", "--steps", 1]
    assert "no estimate" in dgdn("train", images, *options, "--out", tmp_path / "more")
    metrics = json.loads((tmp_path / "more" / "metrics.json").read_text())
    assert metrics["classes"] == {"=box": 2, "bar": 2, "new": 4, "pôle": 2}
    assert metrics["architecture"] == trained.architecture


def test_a_model_from_an_earlier_one_knows_its_classes_by_name(trained):
    x, _ = shapes(9)
    model = keras_dgdn.LabeledVAE.from_model(trained, ["new", "=BOX", "bar", "pôle"])
    np.testing.assert_array_equal(model.reconstruct(x), trained.reconstruct(x))
    old, new = (m.head(trained.encode(x)).numpy() for m in (trained, model))
    np.testing.assert_allclose(new[:, [2, 3, 1]], old, atol=1e-5)


def test_csv_keeps_a_formula_as_text(dgdn, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path, shapes(3, seed=1)[0])[2].rename("=1+1.png")
    header, row = csv.reader(io.StringIO(dgdn("predict", run / "model.onnx", "=1+1.png", "--csv")))
    assert header == ["file", "label", "probability", "sure"]
    assert row[:2] == ["'=1+1.png", "'=box"]
    assert 0.5 < float(row[2]) <= 1


@pytest.mark.parametrize("name", ["codes.csv", "codes.npz"])
def test_embed(dgdn, run, trained, tmp_path, name):
    x, _ = shapes(3)
    paths = write_images(tmp_path / "images", x)
    dgdn("embed", run / "model.onnx", tmp_path / "images", "--out", tmp_path / name)
    if name.endswith("csv"):
        rows = rows_of(tmp_path / name)
        files, codes = (
            [row.pop("file") for row in rows],
            [[*map(float, row.values())] for row in rows],
        )
    else:
        with np.load(tmp_path / name) as arrays:
            files, codes = arrays["files"].tolist(), arrays["codes"]
    assert files == [*map(str, paths)]
    np.testing.assert_allclose(codes, trained.encode(x), atol=1e-4)
