"""Several labels an image, from a table to a student."""

import json

import numpy as np
import pytest
from helpers import TINY, small_backbone, write_images

import keras_dgdn
from keras_dgdn.data import tags

NAMES = ["bar", "pole"]


def tagged(count, seed=0):
    """Each image has a bar, a pole, both or neither."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 40, (count, 12, 12, 1), "uint8"), rng.integers(0, 2, (count, 2))
    for image, (bar, pole) in zip(x, y, strict=True):
        row, column = rng.integers(2, 9, 2)
        image[row : row + 2 * bar, 1:11] = image[1:11, column : column + 2 * pole] = 220
    return x, y


def test_from_scratch_with_unlabeled_images_and_unknown_entries(tmp_path):
    (x, y), (new, truth) = tagged(300), tagged(100, seed=1)
    y[40:], y[:10, 0] = -1, -1
    model = keras_dgdn.LabeledVAE((12, 12, 1), NAMES, multi_label=True, architecture=TINY, seed=0)
    history = model.fit(x, y, steps=400, batch_size=32, validation_data=tagged(40, 2), verbose=0)
    assert history.history["consistency"][-1] > 0
    assert np.mean((model.predict(new, verbose=0) > 0.5) == truth) > 0.93
    model.set_thresholds(recall={"bar": 0.9})
    model.save(tmp_path / "m.keras")
    assert keras_dgdn.load(tmp_path / "m.keras").metadata() == model.metadata()
    with pytest.raises(ValueError, match=r"shape \(300, 2\)"):
        model.fit(x, y[:, 0])


def test_on_a_backbone_through_every_command(dgdn, tmp_path):
    (x, y), images, table = tagged(260), tmp_path / "in", tmp_path / "t.csv"
    y[:5, 1] = -1
    rows = [
        f"{path.name},{tags.of_row(y[i], NAMES)},{'train' if i < 100 else 'test'}\n"
        for i, path in enumerate(write_images(images, x)[:160])
    ]
    table.write_text("file,label,split\n" + "".join(rows))
    small_backbone().save(backbone := tmp_path / "small.keras")
    run, data = tmp_path / "run", [images, "--labels", table]
    options = ["--backbone", backbone, "--steps", 5, "--recall", "pole=0.9", "--max-error", 0.1]
    dgdn("train", *data, "--multi-label", "--out", run, *options)
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["classes"] == dict(zip(NAMES, (y[:100] == 1).sum(axis=0), strict=True))
    assert min(metrics[part]["mean_average_precision"] for part in ("estimate", "test")) > 0.95
    assert "mean average precision" in (run / "report.html").read_text("utf-8")
    for source in (table, run / "split.csv"):
        found = dgdn("evaluate", run / "model.onnx", images, "--labels", source, "--json")
        assert json.loads(found) == metrics["test"]

    out = dgdn("predict", run / "model.onnx", images, "--json", "--sort-into", tmp_path / "to")
    said = [json.loads(line) for line in out.splitlines()][5:]
    assert np.mean([[name in each["labels"] for name in NAMES] for each in said] == y[5:]) > 0.9
    assert {"bar", "pole", "(none)"} <= {path.name for path in (tmp_path / "to").iterdir()}
    assert "\t(none)\t" in dgdn(
        "predict", run / "model.onnx", images, "--heat-maps", tmp_path / "h"
    )
    dgdn("suggest", run / "model.onnx", *data, "--count", 5, "--out", tmp_path / "next.csv")
    again = keras_dgdn.check(images, tmp_path / "next.csv", multi_label=True)
    assert again["labeled"] == 160

    small = keras_dgdn.distill(run, images, table, out=tmp_path / "small", steps=150)
    assert small.metrics["distillation"]["agreement"] > 0.7
    promised = small.metrics["thresholds"]
    assert (promised["recall"][0]["name"], promised["max_error"]) == ("pole", 0.1)
    assert sorted(small.predict(x[(y == 1).all(axis=1)][:1])[0].labels) == NAMES


def test_a_flag_given_twice_is_not_cut_in_silence(dgdn, tmp_path):
    write_images(tmp_path, tagged(4)[0])
    twice = dgdn("check", tmp_path, "--labels", "a.csv", "--labels=b.csv", fails=True)
    assert "at most one --labels for each folder. Found 2 for 1." in twice
    twice = dgdn("check", tmp_path, "--label-column", "a", "--label-column=b", fails=True)
    assert "--label-column takes one value, and was given 2 times" in twice
    dgdn("check", tmp_path, "--size", 8, "--size", 9, "--exclude", "a", "--exclude", "b")
    assert (
        dgdn.err
        == "Warning: --size takes one value, and was given 2 times. Only the last counts, 9.\n"
    )
