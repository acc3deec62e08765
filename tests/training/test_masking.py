import numpy as np
from helpers import array

from keras_dgdn.training.masking import HIDDEN, Masking


def test_masking_hides_whole_pixels_of_most_images():
    hidden = array(Masking(0.6, seed=0)(np.zeros((400, 10, 20, 3), "float32"))) == HIDDEN
    np.testing.assert_array_equal(hidden.all(axis=3), hidden.any(axis=3))
    shares = hidden.mean(axis=(1, 2, 3))
    assert 0.65 < (shares > 0).mean() < 0.85
    assert 0.3 < shares.max() < 0.7
