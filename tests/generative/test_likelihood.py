import itertools

import numpy as np
import pytest
from tiny import NETWORK, PIXELS, enumerated, tiny_model, with_dictionary

import keras_dgdn as dgdn


def test_the_estimate_matches_enumeration():
    model, x = with_dictionary(tiny_model()), 255 * PIXELS.reshape(1, 1, 5, 1)
    # A proposal that is narrower than the posterior would need far more draws.
    model.encoder.code.deviation_kernel.assign(0 * model.encoder.code.deviation_kernel)
    model.encoder.code.deviation_bias.assign([0.2])
    for stage in model.encoder.stages[:2]:
        stage.pool.logit_kernel.assign(0.2 * stage.pool.logit_kernel)
    exact = np.log(enumerated(model)[0].sum())
    assert model.log_likelihood(x, draws=100_000)[0] == pytest.approx(exact, abs=0.02)
    # One draw gives the bound, which lies well below.
    assert model.log_likelihood(x.repeat(5000, axis=0), draws=1).mean() < exact - 0.5


def test_with_learned_priors_the_chances_of_all_binary_images_sum_to_one(rng):
    recipe = dgdn.Recipe(pixels="bernoulli", pool_scale=0.5, code_size=2)
    model = dgdn.ImageVAE((1, 5, 1), recipe=recipe, architecture=NETWORK, seed=0)
    for variable in model.decoder.trainable_weights:
        variable.assign(rng.normal(0, 0.3 if "logit" in variable.name else 1, variable.shape))
    model.encoder.code.deviation_bias.assign([0.3, 0.3])
    codes = rng.normal(size=(200, 1)) * [0.7, 0.5] + 0.3
    model.mixture.fit(codes, np.full((200, 2), 0.1), np.zeros(200, int))
    images = 255 * np.array(list(itertools.product([0, 1], repeat=5)), "uint8")[:, None]
    chances = np.exp(model.log_likelihood(images, draws=10_000))
    assert chances.sum() == pytest.approx(1, abs=0.02)
    assert chances.max() > 3 * chances.min()
    # Samples are the pixels' means, so theirs is the same.
    means = model.sample(50_000, seed=0).mean(axis=0)[0, :, 0]
    np.testing.assert_allclose(means, chances @ images[:, 0], atol=5)
