"""Each kind of model trains, answers and is stored. `test_backends.py` runs this on PyTorch too."""

import numpy as np
import pytest
from helpers import SENTENCES, TINY, marked, shapes, small_backbone, small_captioner

import dgdn_runtime
import keras_dgdn as dgdn

X, Y = shapes(96)
SHAPE = X.shape[1:]


def stored(model, tmp_path):
    model.save(tmp_path / "m.keras")
    return dgdn.load(tmp_path / "m.keras")


@pytest.mark.parametrize(("recipe", "steps"), [("default", 200), ("paper", 2)])
def test_a_classifier(tmp_path, recipe, steps):
    model = dgdn.LabeledVAE(SHAPE, 3, recipe=recipe, architecture=TINY, seed=0)
    model.tunes_inpainting = False
    few = np.where(np.arange(96) < 30, Y, -1)
    model.fit(X, few, steps=steps, batch_size=32, validation_data=shapes(12, 1), verbose=0)
    found = model.predict(X, verbose=0)
    assert recipe == "paper" or np.mean(found.argmax(axis=1) == Y) > 0.85
    np.testing.assert_allclose(stored(model, tmp_path).predict(X, verbose=0), found, atol=1e-5)
    if recipe == "default":
        model.export(tmp_path / "m.onnx")
        served = dgdn_runtime.load(tmp_path / "m.onnx").predict(X)
        np.testing.assert_allclose([each.probabilities for each in served], found, atol=1e-4)
    assert model.reconstruct(X[:2]).shape == model.sample(2).shape == (2, *SHAPE)
    assert np.isfinite([model.novelty(X[:2]), model.log_likelihood(X[:2], draws=2)]).all()


def test_a_captioner(tmp_path):
    model = dgdn.CaptioningVAE(SHAPE, architecture="8@3/2, 16@3", recipe=small_captioner(), seed=0)
    model.summarizes = False
    model.fit(X, [[SENTENCES[n]] for n in Y], steps=100, verbose=0)
    found = stored(model, tmp_path).caption(X[:12])
    assert len(set(found)) == 3
    assert (found, found[0]) == (found[:3] * 4, SENTENCES[0])


def test_an_inspection_on_a_backbone(tmp_path):
    x, y, _ = marked(80)
    model = dgdn.ImageVAE((24, 24, 1), backbone=small_backbone(side=24), seed=0)
    model.fit(x[::2], verbose=0)
    assert np.mean(stored(model, tmp_path).is_novel(marked(80, seed=1)[0]) == y) > 0.95
