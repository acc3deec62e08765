import keras
import numpy as np
import pytest
from helpers import array, hottest, marked

import dgdn_runtime
import keras_dgdn as dgdn


@pytest.mark.parametrize("top", ["8@1/mean", "8@11"])
def test_the_heat_lies_on_the_evidence(tmp_path, top):
    (x, y, _), (new, truth, places) = marked(200), marked(20, seed=1)
    model = dgdn.LabeledVAE((24, 24, 1), 2, architecture=f"6@3/2, {top}", augment="none", seed=0)
    model.fit(x, y, steps=200, batch_size=16, verbose=0)
    model.export(tmp_path / "m.onnx")
    served = dgdn_runtime.load(tmp_path / "m.onnx")
    assert list(served.run(new)) == ["code", "probabilities", "label", "sure", "heat"]
    found = np.array([hottest(each.heat, (24, 24)) for each in served.predict(new)])
    assert np.median(np.abs(found - places)[truth == 1].max(axis=1)) < 2.5


def test_a_model_whose_code_is_not_linear_in_a_map_has_no_heat():
    model = dgdn.LabeledVAE((12, 12, 1), 2, recipe="paper")
    assert "heat" not in model.answering(draws=0)(keras.ops.zeros((1, 12, 12, 1)))


def test_novelty_from_scratch_has_heat_and_a_threshold_from_held_out_images():
    good, (new, truth, places) = marked(400)[0][::2], marked(400, seed=1)
    model = dgdn.ImageVAE((24, 24, 1), architecture="6@3/2, 8@11", seed=0)
    model.fit(good[:8], validation_data=good[8:], steps=100, batch_size=8, verbose=0)
    assert model.is_novel(new[truth == 0]).mean() <= 0.04
    heat = array(model.answering(novelty=True)(keras.ops.array(new[:20]))["heat"])
    found = np.array([hottest(each, (24, 24)) for each in heat])
    assert np.abs(found - places[:20])[1::2].max() < 4
