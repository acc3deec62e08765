import keras
import numpy as np
import pytest
from helpers import array, hottest, marked, small_backbone
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.model_predictor import ModelPredictor


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DGDN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_windows_maps_are_joined_in_their_places(rng):
    means = keras.Sequential([keras.Input((224, 224, 1)), keras.layers.AveragePooling2D(56)])
    backbone, x = PatchBackbone(means, (448, 672, 1)), rng.uniform(0, 255, (2, 8, 12, 1))
    large = keras.ops.array(x.repeat(56, axis=1).repeat(56, axis=2), "float32")
    summary, patches = np.split(array(backbone.features(keras.ops, large, (0, 255))), [1], axis=1)
    assert (backbone.windows, backbone.patch_shape) == ((2, 3), (8, 12, 1))
    np.testing.assert_allclose(patches.reshape(x.shape), x, rtol=1e-4)
    np.testing.assert_allclose(summary[:, 0], x.mean(axis=(1, 2, 3)), rtol=1e-2)


@pytest.mark.parametrize(
    ("typical", "size", "expected"),
    [
        ((480, 640), None, (224, 224)),
        ((150, 163), None, (168, 168)),
        ((256, 1600), None, (224, 1344)),
        ((1000, 60), None, (1120, 224)),
        ((3000, 4000), 896, (672, 896)),
    ],
)
def test_the_shape_for_a_backbone_stays_when_the_median_moves(typical, size, expected):
    for moved in (-1, 0, 1):
        found = Resizing(size, backbone=True).shape((typical[0] + moved, typical[1] - moved, 3))
        assert found == (*expected, 3)


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(1, 2048))
def test_a_size_is_the_longer_side_on_a_backbone_too(height, width, size):
    shape = Resizing(size, backbone=True).shape((height, width, 1))
    assert max(shape[:2]) == size
    assert min(shape) >= 1


def test_a_few_labels_find_a_small_mark_and_its_place(tmp_path):
    (x, y, _), (new, truth, places) = marked(120), marked(40, seed=1)
    model = dgdn.LabeledVAE((24, 24, 1), 2, backbone=small_backbone(side=24), seed=0)
    model.fit(x, np.where(np.arange(120) < 8, y, -1), verbose=0)
    model.export(tmp_path / "m.onnx", novelty=True)
    served = dgdn_runtime.load(tmp_path / "m.onnx").predict(new)
    assert [int(each.label) for each in served] == truth.tolist()
    found = np.array([hottest(each.heat, (24, 24)) for each in served])
    assert np.abs(found - places)[truth == 1].max() < 4

    later = dgdn.LabeledVAE.from_model(model, ["1", "0"])
    np.testing.assert_allclose(
        later.predict(new, verbose=0)[:, ::-1].argmax(axis=1), truth, err_msg="Its classifier stays"
    )
    later.fit_transductive(x, np.where(np.arange(120) < 8, y, -1))
    assert later.predict(new, verbose=0).argmax(axis=1).tolist() == truth.tolist()


def test_all_the_labels_of_a_dataset_reach_the_classifier():
    import tensorflow as tf

    x, y, _ = marked(160)
    y = np.where(np.arange(160) < 10, y, 0)
    order = np.argsort(y, kind="stable")  # The marked class comes only after 32 batches.
    order = order[(y == np.arange(160) % 2)[order]]
    batches = tf.data.Dataset.from_tensor_slices((x[order], y[order])).batch(2)
    model = dgdn.LabeledVAE((24, 24, 1), 2, backbone=small_backbone(side=24), seed=0)
    model.fit(batches, steps=2, verbose=0)
    new, truth, _ = marked(20, seed=1)
    assert model.predict(new, verbose=0).argmax(axis=1).tolist() == truth.tolist()


def test_good_images_alone_flag_marks_and_few_good_ones():
    model = dgdn.ImageVAE((24, 24, 1), backbone=small_backbone(side=24), seed=0)
    model.fit(marked(120)[0][::2], verbose=0)
    new, truth, places = marked(600, seed=1)
    flagged = model.is_novel(new)
    assert roc_auc_score(truth, model.novelty(new)) > 0.99
    assert flagged[truth == 1].all()
    assert flagged[truth == 0].mean() <= 0.03
    heat = ModelPredictor(model, novelty=True).run(new[:2])["heat"]
    assert np.abs(hottest(heat[1], (24, 24)) - places[1]).max() < 4


def test_the_cache_stays_within_its_limit_and_no_answer_changes(cache, monkeypatch):
    x = marked(400)[0]

    def described(seed):
        model = dgdn.ImageVAE((24, 24, 1), backbone=small_backbone(seed, side=24))
        return model.modelled.training_inputs(x)

    def size():
        return sum(path.stat().st_size for path in cache.glob("features-*"))

    expected = described(0)
    assert size() > 1e6
    monkeypatch.setenv("DGDN_CACHE_GB", "0.0005")
    described(1)
    assert size() <= 5e5
    np.testing.assert_allclose(described(0), expected, atol=1e-4)
    assert size() <= 5e5
    monkeypatch.setenv("DGDN_CACHE_GB", "a lot")
    with pytest.raises(ValueError, match="DGDN_CACHE_GB to be a number above 0"):
        described(2)
