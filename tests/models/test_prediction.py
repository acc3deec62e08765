import keras
import numpy as np
import pytest
from helpers import TINY, TWO_POOLS, array, shapes

import keras_dgdn as dgdn


@pytest.mark.parametrize("architecture", [TINY, "4@3s/2, 4@2"])
def test_folding_the_normalization_changes_nothing(architecture, rng):
    vae = dgdn.ImageVAE((12, 12, 1), architecture=architecture, seed=0)
    for stage in vae.encoder.stages:
        stage.norm.set_weights([rng.uniform(0.2, 2, w.shape) for w in stage.norm.weights])
    x, _ = shapes(5)
    maps = keras.ops.cast(x / 255 - 0.5, "float32")
    for stage in vae.encoder.stages:
        maps = stage.maps(maps)
        maps = stage.finish(stage.pool(maps) if stage.pool else maps)
    np.testing.assert_allclose(vae.encode(x), array(vae.encoder.code(maps)), atol=1e-4)


def test_fixed_draws_average_to_what_free_draws_do():
    vae = dgdn.ImageVAE((12, 12, 1), recipe="paper", architecture=TWO_POOLS, seed=0)
    x, _ = shapes(1)
    free = array(vae.encoder.draw(keras.ops.cast(np.repeat(x, 20_000, 0) / 255, "float32")).mean)
    spread = free.std(axis=0)
    assert (np.abs(vae.encode(x, draws=1000)[0] - free.mean(axis=0)) < 4 * spread / 1000**0.5).all()
    assert (np.abs(vae.encode(x, draws=1)[0] - free.mean(axis=0)) > 0.3 * spread).any()


def test_the_paper_s_prediction_is_repeatable_and_over_50_draws():
    model = dgdn.LabeledVAE((12, 12, 1), 3, recipe="paper", architecture=TINY, seed=0)
    x, _ = shapes(6)
    probabilities = model.predict(x, verbose=0)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(
        model.predict(x[::-1], batch_size=4, verbose=0)[::-1], probabilities, atol=1e-6
    )
    np.testing.assert_allclose(
        model.answering(50)(keras.ops.convert_to_tensor(x))["probabilities"],
        probabilities,
        atol=1e-6,
    )
    assert np.abs(model.predict(x, draws=5) - probabilities).max() > 1e-3


def test_vae_d_has_no_switches():
    vae = dgdn.ImageVAE((4, 4, 1), recipe="vae-d", architecture="1@1/2, 1@1", seed=0)
    samples = array(vae.decoder.decode(keras.ops.ones((3, 4))))[..., 0]
    np.testing.assert_array_equal(samples != 0, [np.outer([1, 0, 1, 0], [1, 0, 1, 0])] * 3)


def test_grey_images_may_lack_the_channel_axis_or_be_floats(trained):
    x, _ = shapes(6)
    expected = trained.predict(x, verbose=0)
    for form in (x[..., 0], x.astype("float64"), x.astype("int64"), list(x)):
        np.testing.assert_allclose(trained.predict(form, verbose=0), expected, atol=1e-6)
