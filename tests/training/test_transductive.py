import numpy as np
import pytest
from helpers import shapes
from sklearn.svm import LinearSVC

import keras_dgdn as dgdn
from keras_dgdn.learning.transductive import fit_transductive


def test_the_boundary_moves_into_the_gap(rng):
    truth = np.arange(600) % 2
    codes = rng.normal(size=(600, 2)) * [0.2, 1] + np.outer(2 * truth - 1, [1, 0]) + 5
    codes[:2] = [[4, 4], [6, 6]]  # These two alone suggest a slanted boundary.
    kernel, bias = fit_transductive(codes, np.where(np.arange(600) < 2, truth, -1), 2)
    assert ((codes @ kernel + bias).argmax(axis=1) == truth).mean() > 0.99
    assert LinearSVC().fit(codes[:2] - 5, truth[:2]).score(codes - 5, truth) < 0.9


def test_only_the_head_is_fitted(trained):
    x, y = shapes(90, seed=2)
    model = dgdn.LabeledVAE.from_model(trained, ["c", "a", "b"])
    model.fit_transductive(x, np.where(np.arange(90) < 3, (y + 1) % 3, -1))
    assert (model.predict(x, draws=1).argmax(axis=1) == (y + 1) % 3).mean() > 0.9
    np.testing.assert_array_equal(model.encode(x), trained.encode(x))
    with pytest.raises(ValueError, match="Expected unlabeled images too"):
        model.fit_transductive(x, y)
