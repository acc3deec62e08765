import numpy as np
import pytest
from helpers import array

import keras_dgdn as dgdn


@pytest.mark.parametrize(("changes", "power"), [({}, 0.5), ({"share_correction": 1}, 1)])
def test_a_rare_class_is_pushed_by_the_root_of_its_rarity(changes, power):
    model = dgdn.LabeledVAE((8, 8, 1), 2, architecture="2@3", recipe=dgdn.Recipe(**changes))
    for term in (model.objective.consistency, model.objective.latent_label):
        term.target_shares.assign([0.95, 0.05])  # With the floor, they stand 10 to 1.
        costs = term(np.eye(2, dtype="float32"), np.zeros((2, 2), "float32"), np.array([-1, -1]))
        odds = 10**power
        np.testing.assert_allclose(array(costs), np.log([1 + 1 / odds, 1 + odds]), rtol=1e-4)
