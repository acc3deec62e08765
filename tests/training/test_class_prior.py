import numpy as np
from helpers import array

from keras_dgdn.layers.gaussian_code import code_kl
from keras_dgdn.training.class_prior import _PACE, ClassPrior, class_shares
from keras_dgdn.training.masking import HIDDEN, Masking


def test_the_kl_term_is_the_sum_over_the_classes(rng):
    prior, means = ClassPrior(4, 3), rng.normal(size=(3, 4)).astype("f")
    prior.means.assign(means.ravel() / _PACE)
    mean, log_deviation = rng.normal(0, 0.5, (2, 2, 4)).astype("f")
    shares = array(class_shares(np.array([2, -1]), np.float32([[0.5, 0.3, 0.2]] * 2)))
    np.testing.assert_allclose(shares, [[0, 0, 1], [0.5, 0.3, 0.2]])
    each = array(code_kl(mean[:, None] - means, log_deviation[:, None]))
    expected = (shares * (each + np.log(3 * shares + 1e-30))).sum(axis=1)
    np.testing.assert_allclose(array(prior.kl(mean, log_deviation, shares)), expected, rtol=1e-5)


def test_masking_hides_whole_pixels_of_most_images():
    hidden = array(Masking(0.6, seed=0)(np.zeros((400, 10, 20, 3), "float32"))) == HIDDEN
    np.testing.assert_array_equal(hidden.all(axis=3), hidden.any(axis=3))
    shares = hidden.mean(axis=(1, 2, 3))
    assert 0.65 < (shares > 0).mean() < 0.85
    assert 0.3 < shares.max() < 0.7
