import numpy as np
import pytest
from helpers import TINY, shapes

import dgdn_runtime
import keras_dgdn as dgdn


def strange(rng):
    """Busier than the training images, simpler than them, and their negatives."""
    noise = rng.integers(0, 256, (10, 12, 12, 1), "uint8")
    return np.concatenate([noise, np.zeros_like(noise), 255 - shapes(10)[0]])


def test_strange_images_are_flagged_and_familiar_ones_rarely(trained, rng):
    assert trained.is_novel(strange(rng)).all()
    assert trained.is_novel(shapes(300, seed=1)[0]).mean() < 0.1


def test_it_is_stored_and_exported(trained, run, tmp_path, rng):
    x = np.concatenate([strange(rng), shapes(9, seed=1)[0]])
    scores = trained.novelty(x)
    np.testing.assert_array_equal(dgdn.load(run / "model.keras").novelty(x), scores)
    assert dgdn_runtime.load(run / "model.onnx").predict(x[:1])[0].novelty is None
    trained.export(tmp_path / "m.onnx", novelty=True)
    served = dgdn_runtime.load(tmp_path / "m.onnx").predict(x)
    np.testing.assert_allclose([result.novelty for result in served], scores, rtol=1e-3, atol=1e-3)
    assert [result.novel for result in served] == trained.is_novel(x).tolist()
    assert served[-1].label == "=box"


def test_an_untrained_model_says_so(tmp_path):
    x, vae = shapes(2)[0], dgdn.LabeledVAE((12, 12, 1), 2, architecture=TINY)
    for call in (
        lambda: vae.novelty(x),
        lambda: vae.inpaint(x, True),
        lambda: vae.sample(1, 0),
        lambda: vae.export(tmp_path / "m.onnx", novelty=True),
    ):
        with pytest.raises(ValueError, match="has not finished a `fit`"):
            call()
