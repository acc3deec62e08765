"""The zoo's own presets. Those on a backbone need the `backbones` extra, and download 88 MB."""

import importlib.util
import json
import runpy
import zipfile

import numpy as np
import pytest
from helpers import ROOT, array

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime import presets
from keras_dgdn.model_predictor import ModelPredictor
from keras_dgdn.zoo import writing as folders

ZOO = ROOT / "zoo"
NAMES = json.loads((ZOO / "index.json").read_text())
ON_BACKBONE = [name for name in NAMES if presets.read_manifest(ZOO / name).backbone]
FROM_SCRATCH = [name for name in NAMES if name not in ON_BACKBONE]


def stored(name, file):
    return json.loads((ZOO / name / file).read_bytes())


def check_outputs(name):
    with np.load(ZOO / name / "outputs.npz") as file:
        expected = dict(file)
    images, model, preset = expected.pop("image"), dgdn.from_preset(name), presets.find(name)
    if not preset.onnx():
        folders.export(model, preset.local_export)
    in_keras = ModelPredictor(model).compute(images)
    in_onnx = dgdn_runtime.load(name).run(images)
    for key, value in expected.items():
        assert key == "tokens" or np.ptp(value, axis=0).max() > 0.01  # The images are told apart.
        np.testing.assert_allclose(array(in_keras[key]), value, atol=2e-3)
        np.testing.assert_allclose(in_onnx[key], value, atol=2e-3)


@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_stored_outputs(name):
    check_outputs(name)


@pytest.mark.skipif(not importlib.util.find_spec("keras_hub"), reason="It needs KerasHub")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ON_BACKBONE)
def test_stored_outputs_on_a_backbone(name):
    check_outputs(name)


@pytest.mark.parametrize("name", NAMES)
def test_the_stored_model_has_its_recipe(name):
    with zipfile.ZipFile(presets.find(name).file("model.keras")) as archive:
        config = json.loads(archive.read("config.json"))["config"]
    plan = stored(name, "recipe.json")
    assert config["recipe"] == plan["recipe"]
    assert config["architecture"] == plan["arguments"]["architecture"]


@pytest.mark.parametrize("name", ["mnist", "mnist-100"])
def test_the_card_s_error(name, shared_data):
    with np.load(shared_data / "mnist" / "mnist.npz") as data:
        guesses = [int(each.label) for each in dgdn_runtime.load(name).predict(data["x_test"])]
        error = np.mean(guesses != data["y_test"])
    assert error == pytest.approx(stored(name, "results.json")["error"], abs=1.5e-4)


def test_the_cards_and_the_table_are_up_to_date():
    for path, text in runpy.run_path(ROOT / "benchmarks" / "cards.py")["pages"]().items():
        assert path.read_text("utf-8") == text
    assert dgdn.list_presets() == NAMES


def test_the_zoo_is_small():
    assert sum(path.stat().st_size for path in ZOO.rglob("*.*")) < 60e6
