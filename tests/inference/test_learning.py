"""Training without the encoder, against posteriors that are small enough to solve another way."""

import numpy as np
import pytest
from helpers import shapes
from scipy import special, stats
from tiny import PIXELS, SETTINGS, enumerated, tiny_model, with_dictionary

import keras_dgdn as dgdn
from keras_dgdn.inference.chains import Chain
from keras_dgdn.inference.learning import ChainLearner
from keras_dgdn.inference.linear_decoder import LinearDecoder
from keras_dgdn.inference.margins import Margins

NETWORK = "4@3/2, 4@4"


def hinge(margins, gamma):
    return np.exp(-2 * gamma * np.maximum(1 - margins, 0))


def test_a_label_moves_the_code_and_the_switches_as_equation_9_says(rng):
    model = with_dictionary(tiny_model(), lowest=(1.0, 0.4), gain=1.0)
    (joint, means, variances), grid = enumerated(model), np.linspace(-5, 5, 2001)[:, None]
    exact = stats.norm.pdf(grid, means, np.sqrt(variances)) * joint * hinge(-2 * grid + 0.5, 0.7)
    exact /= exact.sum()
    decoder = LinearDecoder.of(model.decoder, model.recipe, quick=True)
    chain, numbers, codes = Chain(decoder, np.tile(PIXELS, (64, 1)), 0), [], []
    margins = Margins(-np.ones((64, 1)), np.array([[2.0], [-0.5]]), 0.7)
    for _ in range(90):
        margins.update_scales(chain.codes, rng)
        chain.draw_codes(margins.pull(slice(None)))
        chain.draw_switches()
        numbers.append(np.hstack(chain.switches) @ [4, 2, 1])
        codes.append(chain.codes)
    assert abs(np.sum(exact * grid) - joint @ means / joint.sum()) > 0.3
    assert np.mean(codes[10:]) == pytest.approx(np.sum(exact * grid), abs=0.03)
    assert np.mean(np.square(codes[10:])) == pytest.approx(np.sum(exact * grid**2), rel=0.1)
    shares = np.bincount(np.ravel(numbers[10:]), minlength=len(SETTINGS)) / np.size(codes[10:])
    np.testing.assert_allclose(shares, exact.sum(axis=0), atol=0.025)


@pytest.mark.parametrize("draws", [True, False])
def test_beta_has_its_pseudo_posterior_or_the_mode_of_that(rng, draws):
    codes, signs = np.array([[-1.5], [-0.2], [0.3], [1], [2], [9]]), np.c_[[-1, 1, -1, 1, 1, 0]]
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 401)] * 2), axis=-1).reshape(-1, 2)
    exact = hinge(signs[:5] * (np.c_[codes[:5], np.ones(5)] @ grid.T), 0.7).prod(axis=0)
    exact *= stats.norm.pdf(grid).prod(axis=1)
    margins, found = Margins(signs, np.zeros((2, 1)), 0.7), []
    for _ in range(4000 if draws else 200):
        margins.update_scales(codes, rng if draws else None)
        margins.update_beta(codes, rng if draws else None)
        found.append(margins.beta[:, 0])
    if draws:
        assert np.mean(found, axis=0) == pytest.approx(exact @ grid / exact.sum(), abs=0.05)
        assert np.cov(found, rowvar=False) == pytest.approx(
            np.cov(grid.T, aweights=exact), abs=0.04
        )
    else:
        assert found[-1] == pytest.approx(grid[exact.argmax()], abs=0.03)


def test_the_whole_gibbs_sampler_against_weighted_draws_from_the_prior(rng):
    """Two images of two pixels. A code times two dictionaries lands on the pixel of its switch."""
    pixels, signs, count = np.array([[1.5, 0.2], [-0.1, -1.0]]), np.array([[1.0], [-1.0]]), 400_000
    lower, upper, slope, bias = rng.normal(size=(4, count, 1))
    codes, precision = rng.normal(size=(count, 2)), rng.uniform(0, 4, (count, 1))
    means = (lower * upper * codes)[..., None, None] * np.eye(2)
    each = stats.norm.logpdf(pixels[:, None], means, precision[..., None, None] ** -0.5).sum(axis=3)
    weights = np.exp(special.logsumexp(each, axis=2)) * hinge(signs.T * (slope * codes + bias), 1)

    def signs_of(lower, upper, slope, codes, precision):
        gain = lower * upper
        return np.hstack([abs(gain), np.tanh(gain * codes), np.tanh(slope * codes), precision])

    exact = np.average(signs_of(lower, upper, slope, codes, precision), 0, weights.prod(axis=1))
    recipe = dgdn.Recipe.paper(precision=4.0)
    model = dgdn.ImageVAE((1, 2, 1), recipe=recipe, architecture="1@1/2, 1@1", seed=0)
    margins, found = Margins(signs, np.zeros((2, 1)), 1.0), []
    learner = ChainLearner(LinearDecoder.of(model.decoder, recipe, True), pixels, margins, True, 0)
    for _ in range(2000):
        learner.sweep()
        lower, upper = (stage.dictionary.item() for stage in learner.decoder.stages)
        state = lower, upper, margins.beta[0, 0], learner.codes[:, 0], learner.decoder.precision
        found.append(signs_of(*state))
    assert np.mean(found[100:], axis=0) == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize("method", ["gibbs", "mcem"])
def test_fit_learns_the_classes_and_leaves_the_encoder_alone(method, tmp_path):
    (x, y), (x_new, y_new) = shapes(150), shapes(30, seed=1)
    y[120:] = -1
    model = dgdn.LabeledVAE((12, 12, 1), 3, recipe="paper", architecture=NETWORK, seed=0)
    before = model.encoder.get_weights()
    errors = model.fit(x, y, method=method, verbose=0).history["squared_error"]
    assert errors[-1] < 0.8 * errors[0]
    np.testing.assert_equal(model.encoder.get_weights(), before)
    found = model.predict(x_new)
    assert np.mean(found.argmax(axis=1) == y_new) > 0.7
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(dgdn.load(tmp_path / "m.keras").predict(x_new), found)
    for refused in (model.reconstruct, model.novelty, lambda _: model.export(tmp_path / "m.onnx")):
        with pytest.raises(ValueError, match=f"trained encoder. Found one that method='{method}'"):
            refused(x)


def test_images_alone_and_then_the_encoder():
    x, model = shapes(20)[0], dgdn.ImageVAE((12, 12, 1), recipe="paper", architecture=NETWORK)
    assert len(model.fit(x, minutes=1e-6, method="mcem", verbose=0).epoch) == 1
    np.testing.assert_array_equal(model.predict(x[:2]), model.encode(x[:2], method="mcem"))
    model.fit(x, steps=1, verbose=0)
    assert model.reconstruct(x).shape == x.shape


@pytest.mark.parametrize(
    ("options", "keywords", "message"),
    [
        ({"recipe": "default"}, {}, "need the decoder of the `paper` recipe"),
        ({"head": "softmax"}, {}, "head='svm'"),
        ({}, {"steps": 5}, "Expected only `x`, `y`"),
        ({}, {"method": "hmc"}, "'gibbs' or 'mcem'"),
    ],
)
def test_what_the_samplers_cannot_train(options, keywords, message):
    model = dgdn.LabeledVAE((12, 12, 1), 3, architecture=NETWORK, **{"recipe": "paper"} | options)
    with pytest.raises(ValueError, match=message):
        model.fit(*shapes(6), **{"method": "gibbs"} | keywords)
