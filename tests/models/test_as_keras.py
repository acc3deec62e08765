"""A Keras developer's habits. `test_backends.py` runs this file on PyTorch too."""

import keras
import numpy as np
import pytest
from helpers import TINY, array, shapes, small_backbone

import keras_dgdn as dgdn

X, Y = shapes(96)
SHAPE = X.shape[1:]


def small(**keywords):
    return dgdn.LabeledVAE(SHAPE, 3, architecture=TINY, seed=0, **keywords)


def reloaded(model, tmp_path):
    model.save(tmp_path / "own.keras")
    return keras.saving.load_model(tmp_path / "own.keras")


class Batches(keras.utils.PyDataset):
    def __init__(self, *parts):
        super().__init__()
        self.parts = parts

    def __len__(self):
        return len(self.parts[0]) // 32

    def __getitem__(self, index):
        return tuple(part[32 * index :][:32] for part in self.parts)


def tf_batches(*parts):
    return pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices(parts).batch(32)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_the_encoder_and_the_decoder_train_in_a_model_of_the_user_s(tmp_path, recipe):
    model, x = dgdn.ImageVAE(SHAPE, architecture=TINY, recipe=recipe, seed=0), X * np.float32(40)
    model.fit(x, steps=2, verbose=0)
    codes = array(model.encoder(x))
    np.testing.assert_allclose(codes, model.encode(x, draws=0), atol=1e-4)
    images = keras.Input(SHAPE)
    own = keras.Model(images, model.decoder(model.encoder(images)) / 1e4)
    own.compile(keras.optimizers.Adam(3e-3), "mse")
    losses = own.fit(x, x / 1e4, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    assert not np.allclose(model.encode(x, draws=0), codes, atol=1e-3)
    found = reloaded(own, tmp_path).predict(x, verbose=0)
    np.testing.assert_allclose(found, own.predict(x, verbose=0), atol=1e-5)


def test_a_whole_model_is_a_layer(tmp_path):
    own = keras.Sequential([keras.Input(SHAPE), model := small()])
    np.testing.assert_allclose(own.predict(X, verbose=0), model.predict(X, verbose=0), atol=1e-6)
    own.compile(
        keras.optimizers.Adam(5e-3), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    history = own.fit(X, Y, epochs=15, verbose=0).history
    assert set(history) == {"loss", "accuracy"}
    assert history["accuracy"][-1] > 0.8
    found = reloaded(own, tmp_path).predict(X, verbose=0)
    np.testing.assert_allclose(found, model.predict(X, verbose=0), atol=1e-5)


def test_a_model_holds_the_user_s_backbone(tmp_path):
    model = dgdn.LabeledVAE(SHAPE, 3, backbone=small_backbone(), seed=0)
    model.fit(X, Y, verbose=0)
    np.testing.assert_allclose(array(model.encoder(X)), model.encode(X), atol=1e-3)
    expected = model.predict(X, verbose=0)
    for each in (model, keras.Sequential([keras.Input(SHAPE), model])):
        found = reloaded(each, tmp_path).predict(X, verbose=0)
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("batches", [None, Batches, tf_batches])
def test_one_hot_labels_train_as_class_numbers_do(batches):
    numbers, found = np.where(np.arange(96) % 4, Y, -1), []
    for y in (numbers, np.eye(4, dtype="float32")[numbers, :3]):
        (model := small()).summarizes = False
        data = (batches(X, y),) if batches else (X, y)
        found.append(model.fit(*data, steps=3, shuffle=False, verbose=0).history["loss"])
    np.testing.assert_allclose(*found, rtol=1e-4)


@pytest.mark.parametrize("on_backbone", [False, True])
@pytest.mark.parametrize("batches", [Batches, tf_batches])
def test_a_dataset_s_weights_decide_between_two_labels_of_one_look(batches, on_backbone):
    y = np.where(Y == 2, np.arange(96) // 3 % 2, Y)  # Half of the boxes are bars, and half poles.
    recipe = dgdn.Recipe(consistency_weight=0.0, latent_label_weight=0.0)
    for favoured, data, keywords in [
        (0, batches(X, y, np.where(y, 0.02, 1.0)), {}),
        (1, batches(X, y), {"class_weight": {0: 0.02}}),
    ]:
        if on_backbone:
            model = dgdn.LabeledVAE(SHAPE, 3, backbone=small_backbone(), seed=0)
        else:
            (model := small(recipe=recipe)).summarizes = False
        model.fit(data, verbose=0, **keywords | ({} if on_backbone else {"steps": 60}))
        boxes = shapes(60, seed=1)[0][2::3]
        assert np.mean(model.predict(boxes, verbose=0).argmax(axis=1) == favoured) > 0.8
