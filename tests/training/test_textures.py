import numpy as np
from helpers import shapes
from scipy import ndimage

import keras_dgdn as dgdn
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.folds import Folds
from keras_dgdn.learning.by_texture import spread_by_texture
from keras_dgdn.runs.demo import DIGITS


def spread(x, y):
    return spread_by_texture(x, Preprocessing(x.shape[1:]), y, 10, Folds.of(y))


def grains(rng, count):
    """Fine, coarse and streaked noise, under any light."""
    y = np.arange(count) % 3
    x = np.stack(
        [ndimage.gaussian_filter(rng.normal(size=(32, 32)), [0.6, 1.5, (0.6, 3)][n]) for n in y]
    )
    x = x / x.std(axis=(1, 2), keepdims=True) * rng.uniform(10, 25, (count, 1, 1))
    return (x + rng.uniform(80, 170, (count, 1, 1))).clip(0, 255).astype("uint8")[..., None], y


def test_labels_spread_among_textures_and_reach_the_batches(rng):
    x, truth = grains(rng, 240)
    y = np.where(np.arange(240) < 12, truth, -1)
    assert (spread(x, y) == truth).mean() > 0.95
    for recipe, expected in ((None, spread(x, y)), ("paper", y)):
        model = dgdn.LabeledVAE((32, 32, 1), 3, recipe=recipe, architecture="2@3")
        np.testing.assert_array_equal(
            model.targets.widen(model.modelled, x, y, model.recipe, None), expected
        )


def test_labels_that_texture_does_not_explain_stay_as_they_are(rng):
    y = np.where(np.arange(240) < 30, rng.integers(0, 3, 240), -1)
    np.testing.assert_array_equal(spread(grains(rng, 240)[0], y), y)
    with np.load(DIGITS) as digits:
        x, y = digits["x_train"].reshape(-1, 28, 28, 1), digits["y_train"]
    np.testing.assert_array_equal(spread(x, y), y)


def test_blank_and_tiny_images_do_no_harm():
    y = np.where(np.arange(90) < 9, np.arange(90) % 3, -1)
    for x in (np.zeros((90, 12, 12, 3), "uint8"), shapes(90)[0][:, :1, :2]):
        np.testing.assert_array_equal(spread(x, y), y)
