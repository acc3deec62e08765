import itertools

import numpy as np
import pytest
from helpers import ROOT, shapes

import dgdn_runtime
import keras_dgdn as dgdn

SMALL = {"code_size": 6, "hidden_units": [64], "seed": 0}
X, Y = shapes(300)
BINARY = 255 * (X > 100).astype("uint8")


def unexplained(model):
    return np.square(model.reconstruct(BINARY) - BINARY).mean() / BINARY.var(axis=0).mean()


def test_the_autoencoder_reconstructs_and_exports(tmp_path):
    model = dgdn.lecture.Autoencoder((12, 12, 1), **SMALL)
    model.fit(BINARY, steps=500, verbose=0)
    assert unexplained(model) < 0.3
    model.export(tmp_path / "m.onnx")
    (served,) = dgdn_runtime.load(tmp_path / "m.onnx").predict(BINARY[:1])
    np.testing.assert_allclose(served.code, model.encode(BINARY[:1])[0], atol=1e-4)
    assert set(dgdn.pictures(model, X)) == {"reconstructions", "interpolations", "walks", "plane"}


def test_the_dense_vae_learns_a_distribution():
    model = dgdn.lecture.DenseVAE((1, 4, 1), code_size=2, hidden_units=[16], seed=0)
    model.fit(np.uint8([[[255, 255, 255, 128]], [[0, 0, 0, 128]]] * 50), steps=600, verbose=0)
    images = 255 * np.array(list(itertools.product([0, 1], repeat=4)), "uint8")[:, None]
    chances = np.exp(model.log_likelihood(images, draws=20_000))
    assert chances.sum() == pytest.approx(1, abs=0.03)
    assert chances[[0, 1, 14, 15]].min() > 0.13  # They would have 1/16 each by chance.
    np.testing.assert_allclose(model.sample(2000, seed=0).mean(axis=0), 128, atol=15)


def test_the_style_vae_redraws_a_style_as_every_class(tmp_path):
    model = dgdn.lecture.StyleVAE((12, 12, 1), 3, **SMALL | {"code_size": 2})
    model.fit(BINARY, np.where(np.arange(300) < 150, Y, -1), steps=500, batch_size=32, verbose=0)
    model.save(tmp_path / "m.keras")
    model = dgdn.load(tmp_path / "m.keras")
    assert (model.predict(BINARY[150:], verbose=0).argmax(axis=1) == Y[150:]).mean() > 0.9
    redrawn = model.restyle(BINARY[:20]).reshape(60, 12, 12, 1)
    assert (model.predict(redrawn, verbose=0).argmax(axis=1) == Y[:60]).mean() > 0.8
    assert {"styles", "samples"} < set(dgdn.pictures(model, X))
    with pytest.raises(ValueError, match="from 0 to 2"):
        model.sample(1, 3)


def test_without_labels_the_style_vae_uses_its_classes_as_clusters():
    x = np.uint8([[[255] * 6 + [0] * 6], [[0] * 6 + [255] * 6]] * 50)
    model = dgdn.lecture.StyleVAE((1, 12, 1), 2, code_size=1, hidden_units=[16], seed=0)
    model.fit(x, steps=300, verbose=0)
    assert set(model.predict(x[:2], verbose=0).argmax(axis=1)) == {0, 1}


@pytest.mark.parametrize("name", ["Autoencoder", "DenseVAE", "StyleVAE"])
def test_files_of_format_version_1_still_open(name):
    folder = ROOT / "tests" / "formats" / "1" / "lecture"
    found = dgdn.load(folder / f"{name}.keras").reconstruct(X[:2, :2, :3]).ravel()
    np.testing.assert_allclose(found, np.loadtxt(folder / f"{name}.txt"), atol=0.01)
