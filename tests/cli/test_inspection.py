"""From a folder of good images to scores and heat maps, as in the guide to inspection."""

import json

import numpy as np
import pytest
from helpers import marked, small_backbone, write_images
from PIL import Image

import keras_dgdn


@pytest.fixture
def parts(tmp_path):
    write_images(tmp_path / "parts" / "train" / "Fine", marked(240)[0][::2])
    new = marked(24, seed=1)[0]
    write_images(tmp_path / "parts" / "test" / "Fine", new[::2])
    write_images(tmp_path / "parts" / "test" / "<spot>", new[1::2])
    return tmp_path / "parts"


@pytest.mark.parametrize("on_backbone", [True, False])
def test_good_images_alone_are_scored_and_drawn(dgdn, parts, tmp_path, on_backbone):
    small_backbone(side=24).save(backbone := tmp_path / "small.keras")
    flags = ["--backbone", backbone] if on_backbone else ["--architecture", "6@3/2, 8@11"]
    checked = json.loads(dgdn("check", parts, "--json"))
    assert (checked["refusal"], checked["problems"]) == (None, [])
    said = dgdn("train", parts, "--out", run := tmp_path / "run", "--steps", 20, *flags)
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["images"] == (120 if on_backbone else 96)
    assert metrics["test"]["auroc"] > 0.9
    assert f"The AUROC is {metrics['test']['auroc']:.3f}." in said
    page = (run / "report.html").read_text("utf-8")
    assert "AUROC on 24 test images" in page
    assert "&lt;spot&gt;" in page
    for name in ("model.onnx", "model.keras"):
        assert json.loads(dgdn("evaluate", run / name, parts, "--json")) == metrics["test"]

    dgdn("predict", run / "model.onnx", parts / "test", "--heat-maps", heat := tmp_path / "heat")
    assert len(list(heat.glob("*/*.heat.png"))) == 24
    with Image.open(heat / "<spot>" / "000.heat.png") as picture:
        redness = np.asarray(picture, int) @ [1, -1, 0]
    reddest = np.array(np.unravel_index(redness.argmax(), redness.shape)) * 24 / len(redness)
    assert np.abs(reddest - marked(24, seed=1)[2][1]).max() < 4
    inside = dgdn("predict", run / "model.onnx", parts, "--heat-maps", parts / "heat", fails=True)
    assert "where they would be taken for images" in inside


def test_heat_maps_keep_each_file_s_shape_and_never_share_a_name(run, tmp_path):
    Image.new("L", (300, 100)).save(tmp_path / "a.png")
    Image.new("L", (50, 400)).save(tmp_path / "a.jpg")
    np.savez(tmp_path / "b.npz", x=np.zeros((2, 12, 12, 1), "uint8"))
    (tmp_path / "metrics.json").write_text('{"format_version": 2}')
    (tmp_path / "model.onnx").write_bytes((run / "model.onnx").read_bytes())
    files = [tmp_path / name for name in ("a.png", "a.jpg", "b.npz")]
    results = keras_dgdn.Run(tmp_path).predict(files, heat_maps=tmp_path / "heat")
    assert len(results) == len(list((tmp_path / "heat").iterdir())) == 4
    for name, size in (("a", (300, 100)), ("a (2)", (50, 400))):
        with Image.open(tmp_path / "heat" / f"{name}.heat.png") as picture:
            assert picture.size == size


def test_check_names_a_rare_class_and_unlabeled_images_that_are_left_out(tmp_path):
    x = marked(60)[0]
    write_images(tmp_path / "good", x[:50])
    write_images(tmp_path / "unlabeled", x[50:58])
    assert "The 8 unlabeled ones are left out" in " ".join(keras_dgdn.check(tmp_path)["notes"])
    write_images(tmp_path / "crack", x[58:])
    assert "'crack' has 2, and 'good' has 50" in " ".join(keras_dgdn.check(tmp_path)["notes"])
