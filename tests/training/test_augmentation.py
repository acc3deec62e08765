import keras
import numpy as np
import pytest
from helpers import TINY, array, shapes
from hypothesis import given
from hypothesis import strategies as st

import keras_dgdn as dgdn
from keras_dgdn.training.augmentation import KINDS, Distortion


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 5), st.sampled_from(list(KINDS)))
def test_any_shape_stays_in_range_and_with_no_limits_unchanged(height, width, channels, kind):
    x = np.random.default_rng(0).random((3, height, width, channels), "float32")
    layer = Distortion(kind, seed=0)
    distorted = array(layer(x))
    assert distorted.shape == x.shape
    assert 0 <= distorted.min() <= distorted.max() <= 1
    assert not np.allclose(distorted, x)
    np.testing.assert_allclose(array(Distortion("upright", strength=0)(x)), x, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "mirrored", "inverted"), [("upright", 0, 0), ("photo", 0.5, 0), ("overhead", 0.5, 0.5)]
)
@pytest.mark.parametrize("strength", [0.3, 1])
def test_which_symmetries_each_kind_uses(kind, mirrored, inverted, strength):
    x = np.zeros((1000, 16, 16, 3), "float32")
    x[..., 0], x[..., 1] = np.linspace(0.2, 0.8, 16), np.linspace(0.2, 0.8, 16)[:, None]
    distorted = array(Distortion(kind, seed=0, strength=strength)(x))
    down, right = (np.median(np.diff(distorted, axis=axis), axis=(1, 2)) for axis in (1, 2))
    handedness = right[:, 0] * down[:, 1] - right[:, 1] * down[:, 0]
    assert (handedness < 0).mean() == pytest.approx(mirrored, abs=0.06 * bool(mirrored))
    assert (down[:, 1] < 0).mean() == pytest.approx(inverted, abs=0.06 * bool(inverted))


@keras.saving.register_keras_serializable(package="tests")
class Recorder(keras.layers.Layer):
    """Remembers the brightest pixel that it was given in training."""

    def build(self, shape):
        self.brightest = self.add_weight((), "zeros", trainable=False)

    def call(self, x, training=False):
        if training:
            self.brightest.assign(keras.ops.max(x))
        return x


def test_a_layer_of_one_s_own_gets_raw_pixels_and_is_saved(tmp_path):
    x, y = shapes(8)
    model = dgdn.LabeledVAE((12, 12, 1), 3, architecture=TINY, augment=Recorder())
    model.fit(x, y, batch_size=8, epochs=1, verbose=0)
    model.save(tmp_path / "model.keras")
    assert array(dgdn.load(tmp_path / "model.keras").augment.brightest) == x.max()


def test_who_augments_by_default():
    def augment(model, *args, **kwargs):
        built = model((12, 12, 1), *args, architecture="2@3", **kwargs)
        assert (built.distortion is None) == (built.augment == "none")
        return built.augment

    assert augment(dgdn.LabeledVAE, 2) == "upright"
    assert augment(dgdn.LabeledVAE, 2, augment="none") == "none"
    assert augment(dgdn.LabeledVAE, 2, recipe="paper") == "none"
    assert augment(dgdn.LabeledVAE, 2, recipe="paper", augment="photo") == "photo"
    assert augment(dgdn.ImageVAE) == "none"
