import keras
import numpy as np
import pytest
from helpers import array

import keras_dgdn as dgdn


@pytest.mark.parametrize(
    ("ratio", "changes", "power"), [(30, {}, 0.5), (1, {}, 1), (30, {"uneven_correction": 1}, 1)]
)
def test_a_rare_class_is_pushed_half_as_far_in_an_uneven_pool(monkeypatch, ratio, changes, power):
    truth = np.append(np.arange(20) % 2, np.arange(310) % (ratio + 1) == 0)
    x = np.random.default_rng(0).integers(0, 200, (330, 12, 12, 1), "uint8")
    x[truth == 1, :6] += 50
    y = np.where(np.arange(330) < 20, truth, -1)
    model = dgdn.LabeledVAE((12, 12, 1), 2, architecture="2@3", recipe=dgdn.Recipe(**changes))
    model.summarizes = False
    monkeypatch.setattr(keras.Model, "fit", lambda *_, **__: None)  # No step is needed.
    model.fit(x, y, verbose=0)
    for term in (model.objective.consistency, model.objective.latent_label):
        term.target_shares.assign([0.95, 0.05])  # With the floor, they stand 10 to 1.
        costs = term(np.eye(2, dtype="float32"), np.zeros((2, 2), "float32"), np.array([-1, -1]))
        odds = 10**power
        np.testing.assert_allclose(array(costs), np.log([1 + 1 / odds, 1 + odds]), rtol=1e-4)
