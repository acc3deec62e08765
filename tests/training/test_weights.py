import numpy as np
import pytest
from helpers import TINY, shapes

import keras_dgdn as dgdn
from keras_dgdn.learning.weights import balancing
from keras_dgdn.training.batches import Mixer


def test_only_a_rare_class_is_raised():
    y = np.repeat([0, 1, 3, -1], [800, 8, 400, 50])
    assert np.bincount(y[:-50], balancing(y, 0.3)[:-50]).tolist() == [800, 240, 0, 400]
    assert balancing(y[y != 1], 0.3) is None
    assert balancing(y, 0) is None


@pytest.mark.parametrize("seed", [0, None])
def test_labeled_images_come_up_in_proportion_to_their_weights(seed):
    weights = np.array([0, 1, 2.5, 0.5, 0, 7, 7])
    mixer = Mixer(np.arange(7) < 5, 10, 0.5, seed, weights)
    counts = np.bincount(np.concatenate([mixer.rows(step) for step in range(400)]))
    np.testing.assert_allclose(counts[:5] / counts[:5].sum(), weights[:5] / 4, atol=0.01)
    assert counts[0] == counts[4] == 0


def test_fit_takes_weights_by_class_and_by_image():
    x, y = shapes(60)
    wrong = np.arange(60) >= 21  # Most labels are wrong, and have no weight.
    model = dgdn.LabeledVAE((12, 12, 1), ["bar", "pole", "box"], architecture=TINY, seed=0)
    weights = {"sample_weight": ~wrong, "class_weight": {"box": 0, 1: 2}}
    y_given = np.where(wrong, (y + 1) % 3, y)
    model.fit(x, y_given, steps=150, batch_size=16, validation_split=0.1, verbose=0, **weights)
    guesses = model.predict(x, verbose=0).argmax(axis=1)
    assert (guesses == y)[y < 2].mean() > 0.9
    assert 2 not in guesses


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"class_weight": [1, 2, 3]}, "to be a dict"),
        ({"class_weight": {"cat": 2}}, "Found: 'cat'"),
        ({"class_weight": {0: -1}}, "3 numbers of 0 or more"),
        ({"sample_weight": [1, 2]}, r"6 numbers .* Found shape \(2,\)"),
        ({"sample_weight": [np.nan] * 6}, "numbers of 0 or more"),
        ({"sample_weight": [0] * 6}, "a weight above 0"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        dgdn.LabeledVAE((12, 12, 1), 3, architecture=TINY).fit(*shapes(6), **weights)
