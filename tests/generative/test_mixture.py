import numpy as np
import pytest
from helpers import array
from scipy import stats

from keras_dgdn.generative.mixture import CodeMixture


def test_it_starts_as_the_standard_normal(rng):
    codes = rng.normal(size=(5, 3)).astype("float32")
    found = array(CodeMixture(3, 2).log_density(codes))
    np.testing.assert_allclose(found, stats.norm.logpdf(codes).sum(axis=1), rtol=1e-5)


def test_its_density_and_draws_are_those_of_the_codes(rng):
    slant = rng.normal(size=(2, 6))
    truth = stats.multivariate_normal(np.arange(6), slant.T @ slant + 0.25 * np.eye(6))
    codes = np.vstack([rng.normal(size=(3000, 2)) @ slant + np.arange(6), np.full((1000, 6), -9)])
    mixture = CodeMixture(6, 40)  # So many classes get one component each.
    mixture.fit(codes, np.full(codes.shape, 0.25), np.repeat([7, 2], [3000, 1000]))
    assert np.flatnonzero(mixture.seen()).tolist() == [2, 7]
    new = truth.rvs(20, random_state=0).astype("float32")
    expected = truth.logpdf(new) + np.log(0.75)
    np.testing.assert_allclose(array(mixture.log_density(new)), expected, atol=0.3)
    drawn = mixture.draw(np.full(20_000, 7), rng)
    np.testing.assert_allclose(np.cov(drawn.T), truth.cov, atol=0.25)
    assert (mixture.draw(np.full(4000, -1), rng)[:, 5] < -5).mean() == pytest.approx(0.25, abs=0.03)
