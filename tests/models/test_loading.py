import json
import zipfile

import keras
import numpy as np
import pytest
from helpers import ROOT, TINY, array, python, shapes

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn.runs.folder import RunFolder


def rewrite(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        config = json.loads(old.read("config.json"))
        change(config["config"])
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    return target


def test_a_loaded_model_predicts_the_same_and_trains_on(trained, run):
    loaded, (x, y) = dgdn.load(run / "model.keras"), shapes(9)
    assert loaded.class_names == ["bar", "pôle", "=box"]
    assert loaded.get_config() == trained.get_config()
    np.testing.assert_array_equal(loaded.predict(x, verbose=0), trained.predict(x, verbose=0))
    np.testing.assert_array_equal(loaded.reconstruct(x), trained.reconstruct(x))
    loaded.fit(x, y, steps=3, verbose=0)
    assert array(loaded.optimizer.iterations) == array(trained.optimizer.iterations) + 3


def test_the_pixel_scale_is_in_the_file(tmp_path):
    x, _ = shapes(8)
    vae = dgdn.ImageVAE((12, 12, 1), recipe="paper", architecture=TINY)
    vae.fit(x / 255, steps=1, verbose=0)
    vae.save(tmp_path / "vae.keras")
    loaded = dgdn.load(tmp_path / "vae.keras")
    np.testing.assert_array_equal(loaded.encode(x / 255), vae.encode(x / 255))
    with pytest.raises(
        ValueError, match=r"Expected pixels from 0 to 1, .* Found pixels from 0 to 2\d\d"
    ):
        loaded.encode(x)


def test_keras_s_own_loader_works_once_the_package_is_imported(run):
    script = (
        "import sys, keras_dgdn, keras; print(keras.saving.load_model(sys.argv[1]).class_names[0])"
    )
    assert python("-c", script, run / "model.keras") == "bar\n"


def test_files_that_are_no_model(run, tmp_path):
    whole = (run / "model.keras").read_bytes()
    (tmp_path / "text.keras").write_text("hello")
    (tmp_path / "cut.keras").write_bytes(whole[: len(whole) // 2])
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(tmp_path / "other.keras")
    rewrite(run / "model.keras", tmp_path / "newer.keras", lambda c: c.update(format_version=99))
    for name, message in {
        "missing": "No such file",
        "text": "not a whole Keras model",
        "cut": "not a whole Keras model",
        "other": "another kind: Sequential",
        "newer": "Found version 99: upgrade",
    }.items():
        with pytest.raises(ValueError, match=f"Expected a keras-dgdn model in .*{name}.*{message}"):
            dgdn.load(tmp_path / f"{name}.keras")


def test_loading_refuses_a_lambda_layer(run, tmp_path):
    layer = keras.saving.serialize_keras_object(keras.layers.Lambda(lambda x: x))
    path = rewrite(run / "model.keras", tmp_path / "m.keras", lambda c: c.update(augment=layer))
    with pytest.raises(ValueError, match=r"does not load.*Lambda"):
        dgdn.load(path)


def test_a_failed_save_leaves_the_old_file(trained, tmp_path, monkeypatch):
    def fill_the_disk(self, path, **_):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    (tmp_path / "model.keras").write_bytes(b"old")
    monkeypatch.setattr(keras.Model, "save", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        trained.save(tmp_path / "model.keras")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("name", ["default", "paper"])
def test_files_of_format_version_1_still_open(name):
    folder, (x, _) = ROOT / "tests" / "formats" / "1" / name, shapes(4)
    expected = np.loadtxt(folder / "probabilities.txt")
    model, served = dgdn.load(folder / "model.keras"), dgdn_runtime.load(folder / "model.onnx")
    assert model.class_names == served.class_names == ["bar", "pole", "box"]
    np.testing.assert_allclose(model.predict(x, verbose=0), expected, atol=1e-4)
    np.testing.assert_allclose([r.probabilities for r in served.predict(x)], expected, atol=1e-4)
    np.testing.assert_allclose(
        model.reconstruct(x).sum(axis=(1, 2, 3)), np.loadtxt(folder / "ink.txt"), rtol=1e-3
    )
    np.testing.assert_allclose(model.novelty(x), np.loadtxt(folder / "novelty.txt"), atol=0.01)
    assert RunFolder(folder).training_source().name == "shapes.npz"
