import numpy as np
import pytest
from helpers import array
from hypothesis import given
from hypothesis import strategies as st

from keras_dgdn.layers import BayesianSVM, SVMLoss
from keras_dgdn.layers.bayesian_svm import log_pseudo_likelihood, mixture_density


@given(st.floats(-2, 3), st.floats(0.25, 2))
def test_equation_9_s_integral_matches_its_closed_form(margin, gamma):
    # λ = eᵗ spreads the grid over the singularity at 0.
    t = np.linspace(-30, 8, 20_001)
    density = array(mixture_density(np.float32(margin), np.exp(t).astype("float32"), gamma))
    integral = np.trapezoid(density * np.exp(t), t)
    closed_form = np.exp(array(log_pseudo_likelihood(np.float32(margin), gamma)))
    assert closed_form == pytest.approx(np.exp(-2 * gamma * max(1 - margin, 0)), rel=1e-5)
    assert integral == pytest.approx(closed_form, rel=1e-3)


def test_the_loss_is_two_gamma_times_the_hinges_and_zero_without_a_label():
    decisions = np.float32([[2, -3, -1], [0.5, 0, -2], [9, 9, 9]])
    found = SVMLoss(gamma=0.5, reduction=None)(np.array([0, 1, -1]), decisions)
    np.testing.assert_allclose(array(found), [0, 1.5 + 1 + 0, 0])


def test_the_logits_are_the_pseudo_likelihood_s_within_the_margins(rng):
    svm, decisions = BayesianSVM(4, gamma=0.7), rng.uniform(-1, 1, (1, 4)).astype("float32")
    costs = array(svm.loss().call(np.arange(4), np.tile(decisions, (4, 1))))
    assert np.ptp(array(svm.logits(decisions))[0] + costs) < 1e-5


def test_the_prior_on_the_coefficients():
    svm = BayesianSVM(2, prior_precision=0.5)
    svm.build((None, 3))
    svm.kernel.assign(np.full((3, 2), 2.0))
    assert array(svm.losses[0]) == pytest.approx(0.5 * 0.5 * 6 * 4)
