"""A rare class is found, and its probabilities still say how rare it is."""

import numpy as np
import pytest
from helpers import TINY, small_backbone

import dgdn_runtime
import keras_dgdn as dgdn


def plates(count, seed):
    """One in twenty is a little brighter, so that the best model would still be in doubt."""
    rng, y = np.random.default_rng(seed), (np.arange(count) % 20 == 0).astype(int)
    level = 100 + 10 * (2.2 * y + rng.normal(size=count))
    return (level[:, None, None, None] + rng.normal(0, 3, (count, 12, 12, 1))).astype("uint8"), y


@pytest.mark.parametrize("solved", [True, False])
def test_a_rare_class_is_calibrated_and_found(solved, tmp_path):
    if solved:
        model = dgdn.LabeledVAE((12, 12, 1), 2, backbone=small_backbone(side=12))
        model.fit(*plates(1200, 0), verbose=0)
    else:
        model = dgdn.LabeledVAE((12, 12, 1), 2, architecture=TINY, augment="none", seed=0)
        model.fit(*plates(600, 0), steps=200, validation_data=plates(600, 1), verbose=0)
    model.export(tmp_path / "model.onnx")
    x, y = plates(2000, 2)
    results = dgdn_runtime.load(tmp_path / "model.onnx").predict(x)
    rare, sure = (np.array([getattr(each, n) for each in results]) for n in ("label", "sure"))
    chances = np.array([each.probabilities[1] for each in results])
    assert chances.mean() == pytest.approx(0.05, abs=0.015)
    assert np.mean(rare[y == 1] == "1") > max(0.55, np.mean(chances[y == 1] > 0.5) + 0.15)
    assert not sure[(chances > 0.1) & (chances < 0.9)].any()
    assert sure.mean() > 0.6


def test_the_caller_s_own_weights_stay_in_the_probabilities():
    model = dgdn.LabeledVAE((12, 12, 1), 2, backbone=small_backbone(side=12))
    model.fit(*plates(400, 0), class_weight={1: 19}, verbose=0)
    assert model.predict(plates(400, 2)[0], verbose=0)[:, 1].mean() > 0.15
    assert model.metadata().rule.weights == ()
