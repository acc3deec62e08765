import numpy as np
import pytest
from helpers import array
from hypothesis import given
from hypothesis import strategies as st

from keras_dgdn.layers import GaussianCode
from keras_dgdn.layers.gaussian_code import code_kl


@given(st.floats(-3, 3), st.floats(-2, 1))
def test_the_kl_term_matches_its_integral(mean, log_deviation):
    s = np.linspace(-30, 30, 60_001)
    log_q = -0.5 * ((s - mean) / np.exp(log_deviation)) ** 2 - log_deviation
    expected = np.trapezoid(np.exp(log_q) * (log_q + 0.5 * s**2), s) / np.sqrt(2 * np.pi)
    found = code_kl(np.float32([[mean]]), np.float32([[log_deviation]]))
    assert array(found).item() == pytest.approx(expected, abs=1e-4)


def test_draws_have_the_stated_mean_and_deviation(rng):
    layer = GaussianCode(3, kl_weight=0.5, seed=0)
    x = np.tile(rng.normal(size=(1, 4)).astype("float32"), (40_000, 1))
    draws = array(layer(x, training=True))
    mean, log_deviation = map(array, layer.distribution(x[:1]))
    np.testing.assert_allclose(draws.mean(axis=0), mean[0], atol=0.005)
    np.testing.assert_allclose(draws.std(axis=0), np.exp(log_deviation[0]), rtol=0.02)
    np.testing.assert_allclose(array(layer(x[:1])), mean)
    assert array(layer.losses[0]) == pytest.approx(0.5 * array(code_kl(mean, log_deviation))[0])


def test_each_channel_has_an_mlp_of_its_own(rng):
    layer = GaussianCode(seed=0)
    x = rng.normal(size=(1, 2, 2, 3)).astype("float32")
    moved = x.copy()
    moved[0, 0, 0, 1] += 1
    changed = (array(layer(x)) != array(layer(moved))).reshape(4, 3)
    np.testing.assert_array_equal(changed, [[False, True, False]] * 4)
