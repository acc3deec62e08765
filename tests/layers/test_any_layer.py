"""What holds for every public layer, in a model that is not ours."""

import keras
import numpy as np
import pytest
from helpers import array, shapes

from keras_dgdn import layers

CASES = {
    "pooling": (lambda **k: layers.StochasticPooling2D((2, 3), **k), (5, 7, 3), (2, 2, 3)),
    "mlp pooling": (
        lambda **k: layers.StochasticPooling2D(
            3, logits="mlp", padding="same", inference="mean", **k
        ),
        (5, 7, 3),
        (2, 3, 3),
    ),
    "unpooling": (lambda **k: layers.StochasticUnpooling2D((2, 3), **k), (2, 2, 3), (4, 6, 3)),
    "code": (lambda **k: layers.GaussianCode(4, **k), (2, 3, 5), (4,)),
    "channel code": (lambda **k: layers.GaussianCode(**k), (2, 3, 5), (30,)),
    "svm": (lambda **k: layers.BayesianSVM(3, gamma=0.5, prior_precision=0.1, **k), (6,), (3,)),
}


@pytest.mark.parametrize("case", CASES)
def test_shape_and_saving(case, rng, tmp_path):
    make, before, after = CASES[case]
    model = keras.Sequential([keras.Input(before), make(seed=1)])
    assert model.output_shape == (None, *after)
    model.set_weights([rng.normal(size=w.shape) for w in model.get_weights()])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].get_config() == model.layers[0].get_config()
    x = rng.normal(size=(4, *before)).astype("float32")
    for training in (False, True):
        expected = array(model(x, training=training))
        assert expected.shape == (4, *after)
        np.testing.assert_array_equal(array(loaded(x, training=training)), expected)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_mixed_precision(case, training, rng):
    make, before, _ = CASES[case]
    output = make(dtype="mixed_bfloat16")(rng.normal(size=(2, *before)), training=training)
    assert keras.backend.standardize_dtype(output.dtype) == "bfloat16"


def test_the_layers_learn_in_a_functional_model():
    keras.utils.set_random_seed(0)
    images = keras.Input((12, 12, 1))
    maps = keras.layers.Conv2D(8, 3, activation="relu")(images)
    pool = layers.StochasticPooling2D(3, logits="mlp", return_switches=True)
    maps = layers.StochasticUnpooling2D(3)(*pool(maps))
    svm = layers.BayesianSVM(3)
    maps = keras.layers.GlobalAveragePooling2D()(maps)
    model = keras.Model(images, svm(layers.GaussianCode(8, kl_weight=1e-3)(maps * 20)))
    model.compile(keras.optimizers.Adam(0.01), svm.loss())
    before = array(pool.logit_kernel)
    x, y = shapes(96)
    model.fit(x / 255, y, epochs=60, verbose=0)
    assert (model.predict(x / 255, verbose=0).argmax(axis=1) == y).mean() > 0.9
    assert np.abs(array(pool.logit_kernel) - before).max() > 0.01


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.StochasticPooling2D(0), "positive integer.*0"),
        (lambda: layers.StochasticPooling2D(2, logits="max"), "'activation' or 'mlp'.*'max'"),
        (lambda: layers.StochasticPooling2D(4)(np.ones((1, 3, 8, 1))), "at least as large"),
        (
            lambda: layers.StochasticUnpooling2D(2)(np.ones((1, 2, 2, 1)), np.ones((1, 6, 4, 1))),
            r"\(1, 6, 4, 1\)",
        ),
        (lambda: layers.GaussianCode(0), "units=0"),
        (lambda: layers.BayesianSVM(3, gamma=0), "gamma"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
