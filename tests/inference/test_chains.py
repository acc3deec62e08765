import numpy as np
import pytest
from helpers import array, shapes
from scipy import stats
from tiny import PIXELS, SETTINGS, enumerated, tiny_model, with_dictionary

import keras_dgdn as dgdn
from keras_dgdn.inference import chains
from keras_dgdn.inference.linear_decoder import LinearDecoder
from keras_dgdn.layers import blocks


def start(model, copies):
    decoder = LinearDecoder.of(model.decoder, model.recipe)
    return chains.Chain(decoder, np.tile(PIXELS, (copies, 1)), seed=0)


def test_gibbs_sampling_matches_the_enumerated_posterior():
    model = with_dictionary(tiny_model(), lowest=(1.0, 0.4), gain=1.0)
    model.decoder.log_precision.assign(np.log(5))
    joint, means, variances = enumerated(model)
    exact, chain, numbers, codes = joint / joint.sum(), start(model, 40), [], []
    for _ in range(110):
        chain.draw_codes()
        chain.draw_switches()
        numbers.append(np.hstack(chain.switches) @ [4, 2, 1])
        codes.append(chain.codes)
    assert np.ptp(exact) > 0.1
    shares = np.bincount(np.ravel(numbers[10:]), minlength=len(SETTINGS)) / 4000
    np.testing.assert_allclose(shares, exact, atol=0.025)
    assert np.mean(codes[10:]) == pytest.approx(exact @ means, abs=0.03)
    assert np.mean(np.square(codes[10:])) == pytest.approx(exact @ (means**2 + variances), rel=0.1)


def test_mcem_finds_the_most_probable_code():
    model = with_dictionary(tiny_model(), lowest=(1.0, 0.4), gain=1.0)
    joint, means, variances = enumerated(model)
    grid = np.linspace(-2, 2, 4001)
    best = grid[(stats.norm.pdf(grid[:, None], means, np.sqrt(variances)) @ joint).argmax()]
    found = model.encode(np.tile(255 * PIXELS, (20, 1, 1)), method="mcem")
    assert found.mean() == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize("network", ["3@4s/3, 2@2, 4@2s/2, 2@2", "2@3, 3@3/2, 2@1", "2@5"])
def test_the_matrices_are_the_decoder(network, rng):
    vae = dgdn.ImageVAE((11, 10, 2), recipe="paper", architecture=network, seed=0)
    drawn = vae.encoder.draw(rng.random((3, 11, 10, 2), "float32"))
    switches = [
        array(blocks.stack(z, stage.prior.pool, "same")).argmax(axis=1)
        for stage, z in zip(vae.decoder.stages, drawn.switches(), strict=True)
        if z is not None
    ]
    decoder, codes = LinearDecoder.of(vae.decoder, vae.recipe), array(drawn.code)
    expected = vae.decoder.decode(drawn.code, drawn.switches())
    pixels = decoder.down(codes, switches)[0]
    np.testing.assert_allclose(pixels, array(expected).reshape(3, -1), atol=1e-5)
    other = rng.normal(size=pixels.shape)
    assert np.sum(decoder.up(other, switches) * codes) == pytest.approx(np.sum(other * pixels))
    for number, stage in enumerate(decoder.stages):
        pulled = decoder.to_dictionary(number, other, codes, switches)
        assert np.sum(pulled * stage.dictionary) == pytest.approx(np.sum(other * pixels))
    chain = chains.Chain(decoder, 5 * other, seed=0)
    chains.gibbs(chain, 0, 1)
    for level, own in zip(decoder.levels, chain.switches, strict=True):
        assert np.take_along_axis(level.real, own.T, axis=1).all()  # Never in the padding.


def test_predictions_come_from_the_inferred_codes(trained):
    model, x = with_dictionary(tiny_model()), 255 * PIXELS.reshape(1, 1, 5, 1)
    expected = model.head.probabilities(model.encode(x, method="gibbs"), True)
    np.testing.assert_allclose(model.predict(x, method="gibbs"), array(expected), atol=1e-6)
    with pytest.raises(ValueError, match="'gibbs' or 'mcem'"):
        model.encode(x, method="hmc")
    with pytest.raises(ValueError, match=r"the `paper` recipe\. Found a recipe with activation"):
        trained.predict(shapes(1)[0], method="mcem")
