import numpy as np
import pytest
from helpers import class_folders

import keras_dgdn as dgdn


@pytest.fixture(scope="module")
def photos():
    return dgdn.from_preset("photos")


def test_a_grey_model_sees_what_the_preset_sees_in_grey_images(photos, rng):
    grey = rng.integers(0, 256, (3, 8, 8, 1), "uint8").repeat(8, 1).repeat(8, 2)
    model = dgdn.LabeledVAE.from_model(photos, 2, image_shape=(64, 64, 1))
    np.testing.assert_allclose(model.encode(grey), photos.encode(grey.repeat(3, 3)), atol=1e-3)


@pytest.mark.parametrize("shape", [(3, 5, 1), (32, 32, 3), (50, 130, 4)])
def test_it_suits_any_shape(photos, shape):
    model = dgdn.LabeledVAE.from_model(photos, 2, image_shape=shape)
    assert model.predict(np.zeros((1, *shape), "uint8"), verbose=0).shape == (1, 2)
    np.testing.assert_array_equal(model.encoder.stages[3].kernel, photos.encoder.stages[3].kernel)
    with pytest.raises(ValueError, match="Expected the earlier model's `image_shape`"):
        dgdn.LabeledVAE.from_model(model, 2, image_shape=(9, 9, 1))


def test_a_run_starts_from_it_at_the_images_own_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "photos", 30, scale=lambda x: x.astype("uint16") * 200)
    run = dgdn.train("photos", out="run", start_from="photos", size=20, steps=40)
    assert run.metrics["image_shape"] == [20, 20, 1]
    class_folders(tmp_path / "new", 30, seed=1, scale=lambda x: x.astype("uint16") * 200)
    assert run.evaluate("new")["error"] < 0.2
