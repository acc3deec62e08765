import json
import shutil
from importlib.resources import files

import numpy as np
from helpers import ROOT, SENTENCES, python, shapes, write_images

import dgdn_runtime
import keras_dgdn

FORMATS = ROOT / "tests" / "formats" / "1"
DIGITS = files("keras_dgdn") / "data/demo/digits.npz"


def test_list_and_get(dgdn, tmp_path):
    rows = {row["name"]: row for row in json.loads(dgdn("zoo", "list", "--json"))}
    assert list(rows) == [line.split()[0] for line in dgdn("zoo", "list").splitlines()]
    assert rows["mnist-100"]["card"]["summary"] in dgdn.out
    assert dgdn("zoo", "get", "mnist-100").split()[1] == str(ROOT / "zoo/mnist-100/model.onnx")
    assert "Terms: " in dgdn.err
    dgdn("zoo", "get", "mnist-100", "--out", tmp_path)
    for name in ("preset.json", "README.md", "model.keras", "model.onnx"):
        assert (tmp_path / name).read_bytes() == (ROOT / "zoo/mnist-100" / name).read_bytes()
    assert "--overwrite" in dgdn("zoo", "get", "mnist-100", "--out", tmp_path, fails=True)
    assert "The zoo has: " in dgdn("zoo", "get", "mnist100", fails=True)


def test_a_card_cannot_steer_the_terminal(dgdn, tmp_path, monkeypatch):
    path = shutil.copytree(FORMATS / "preset", tmp_path / "tiny") / "preset.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"card": {"summary": "a\x1b[2J\nb"}}))
    monkeypatch.setenv("DGDN_ZOO", str(tmp_path))
    assert dgdn("zoo", "list").endswith(" a [2J b\n")


def test_a_name_works_wherever_a_model_does(dgdn, tmp_path):
    with np.load(DIGITS) as digits:
        x, y = digits["x_test"][:40], digits["y_test"][:40]
    np.savez(few := tmp_path / "few.npz", x=x, y=np.where(np.arange(40) < 30, y, -1))
    assert json.loads(dgdn("evaluate", "mnist-100", DIGITS, "--json"))["error"] < 0.015
    lines = dgdn("predict", "mnist-100", few, "--json", "--novelty").splitlines()
    assert np.mean([int(json.loads(line)["label"]) for line in lines] == y) > 0.9
    assert "novelty" in lines[0]
    assert len(dgdn("embed", "mnist-100", few).splitlines()) == 41
    assert len(dgdn("suggest", "mnist-100", few, "--count", 2).splitlines()) == 33
    dgdn("export", "mnist-100", tmp_path / "a.onnx")
    assert dgdn_runtime.load(tmp_path / "a.onnx").class_names == list("0123456789")
    assert "pass --images" in dgdn("export", "mnist-100", tmp_path / "b.onnx", "--int8", fails=True)
    refusal = dgdn("train", few, "--start-from", "mnist100", "--out", tmp_path / "run", fails=True)
    assert "The zoo has: " in refusal


def test_predicting_with_a_name_starts_no_keras(tmp_path):
    with np.load(DIGITS) as digits:
        (path,), label = write_images(tmp_path, digits["x_test"][:1]), digits["y_test"][0]
    script = (
        "import atexit, sys, _dgdn_command;"
        "atexit.register(lambda: print('keras' in sys.modules)); _dgdn_command.main()"
    )
    assert python("-c", script, "predict", "mnist-100", path).split()[1::2] == [str(label), "False"]


def test_get_exports_a_preset_on_a_backbone(dgdn, tmp_path):
    backbone, x = FORMATS / "captions" / "backbone.keras", shapes(3)[0]
    model = keras_dgdn.load(FORMATS / "captions" / "model.keras", backbone=backbone)
    model.save_to_preset(preset := tmp_path / "preset")
    dgdn("zoo", "get", preset, "--backbone", backbone, "--out", tmp_path / "whole")
    for folder in (preset, tmp_path / "whole"):
        assert [each.caption for each in dgdn_runtime.load(folder).predict(x)] == SENTENCES
    assert not (preset / "model.onnx").exists()
