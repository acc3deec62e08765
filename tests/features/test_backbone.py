import sys

import keras
import numpy as np
import pytest
from helpers import array, python, shapes, small_backbone
from keras import ops
from PIL import Image

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn.features import engines
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.features.patches import PatchBackbone


@pytest.mark.parametrize("length", [{}, {"steps": 20}])
def test_a_classifier_on_a_keras_model(tmp_path, monkeypatch, length):
    monkeypatch.setenv("DGDN_CACHE", str(tmp_path / "cache"))
    (x, y), network = shapes(180), small_backbone()
    frozen = network.get_weights()
    model = dgdn.LabeledVAE((12, 12, 1), 3, backbone=network, seed=0)
    model.fit(x, np.where(np.arange(180) < 120, y, -1), verbose=0, **length)
    new, truth = shapes(30, seed=1)
    expected = model.predict(new, verbose=0)
    assert (expected.argmax(axis=1) == truth).mean() > 0.85
    np.testing.assert_array_equal(network.get_weights()[0], frozen[0])

    model.export(tmp_path / "m.onnx")
    served = dgdn_runtime.load(tmp_path / "m.onnx").predict(new)
    np.testing.assert_allclose([r.probabilities for r in served], expected, atol=1e-4)

    model.save(path := tmp_path / "m.keras")
    assert not any(w.shape == frozen[0].shape for w in model.weights)
    network.save(tmp_path / "copy.keras")
    loaded = dgdn.load(path, backbone=tmp_path / "copy.keras")
    np.testing.assert_allclose(loaded.predict(new, verbose=0), expected, atol=1e-6)
    assert dgdn.LabeledVAE.from_model(loaded, 4).encode(new) == pytest.approx(model.encode(new))
    np.testing.assert_allclose(dgdn.load(path).predict(new, verbose=0), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"backbone small with checksum \w+\. Found small with"):
        dgdn.load(path, backbone=small_backbone(seed=1))


def test_features_are_computed_once(tmp_path, monkeypatch):
    monkeypatch.setenv("DGDN_CACHE", str(tmp_path))
    compiled, counts, x = engines.in_keras, [], shapes(40)[0]

    def counting(*arguments):
        compute = compiled(*arguments)
        return lambda images: counts.append(len(images)) or compute(images)

    def features(network, images):
        counts.clear()
        return dgdn.ImageVAE((12, 12, 1), backbone=network).modelled.inputs(images, keep=True)

    monkeypatch.setattr(engines, "in_keras", counting)
    first = features(small_backbone(), x[:30])
    assert sum(counts) == 1 + 30  # One is the probe that tells networks apart.
    np.testing.assert_array_equal(features(small_backbone(), x[::-1])[:9:-1], first)
    assert sum(counts) == 1 + 10
    same_weights = small_backbone()
    same_weights.layers[-1].activation = keras.activations.tanh
    assert np.abs(features(same_weights, x[:30]) - first).max() > 0.05


def test_the_map_of_each_kind_of_output(rng):
    x = rng.uniform(0, 255, (2, 12, 12, 1)).astype("float32")

    def as_map(layer, shape=(12, 12, 1), side=6):
        backbone = Backbone(keras.Sequential([keras.Input(shape), *layer]), (12, 12, 1))
        found = array(backbone.as_map(ops, backbone.features(ops, ops.array(x), (0, 255)), side))
        assert found.shape[1:] == backbone.map_shape(side)
        return found

    pooled = as_map([keras.layers.Identity()])
    np.testing.assert_allclose(pooled[..., 1], x.reshape(2, 6, 2, 6, 2).mean((2, 4)), rtol=1e-5)
    np.testing.assert_allclose(pooled[:, 3, 3, 0], x.mean((1, 2, 3)), rtol=1e-5)
    rows = [keras.layers.Reshape((12, 12)), keras.layers.Cropping1D((0, 2))]
    tokens = as_map(rows)  # A class token, and nine patches.
    np.testing.assert_array_equal(tokens[:, 1, 2], x[:, [0, 6]].reshape(2, 24))
    vector = as_map([keras.layers.Flatten()], shape=(20, 30, 3))
    resized = Image.fromarray(x[0, ..., 0]).resize((30, 20), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(vector[0].reshape(20, 30, 3)[..., 2], resized, atol=1e-3)


def test_what_cannot_be_done_is_named(tmp_path, monkeypatch):
    x, vae = shapes(2)[0], dgdn.ImageVAE((12, 12, 1), backbone=small_backbone())
    for call in (lambda: vae.reconstruct(x), lambda: vae.sample(1)):
        with pytest.raises(ValueError, match="gives pixels, and this model has none"):
            call()
    (tmp_path / "cut.keras").write_text("no model")
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    for options, message in [
        ({"backbone": tmp_path / "none"}, "Found nothing.* To use a local copy"),
        ({"backbone": tmp_path / "cut.keras"}, "Cannot fetch the backbone .* To use a local copy"),
        ({"backbone": tmp_path}, r"pip install 'keras-dgdn\[backbones\]'"),
        ({"backbone": small_backbone(), "recipe": "paper"}, "the default recipe on a backbone"),
        ({"backbone": 3}, "a name such as"),
        ({"backbone": keras.layers.Reshape((5,))}, "one feature map, sequence or vector"),
        (
            {"backbone": small_backbone(), "augment": keras.layers.RandomFlip()},
            "no `augment` layer",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            dgdn.LabeledVAE((12, 12, 1), 2, **options)


@pytest.mark.parametrize("leading", [0, 1, 5])
@pytest.mark.parametrize("grid", [(4, 9), (8, 2), (7, 14), (3, 3)])
def test_a_grid_of_tokens_keeps_its_shape(grid, leading):
    shape, ops = (2 * grid[0], 2 * grid[1], 1), keras.ops
    tokens = ops.reshape(ops.average_pool(images := keras.Input(shape), 2), (-1, np.prod(grid), 1))
    network = keras.Model(images, ops.pad(tokens, [(0, 0), (leading, 0), (0, 0)]))
    backbone, x = PatchBackbone(network, shape), np.arange(np.prod(grid)).reshape(1, *grid, 1)
    large = ops.array(x.repeat(2, axis=1).repeat(2, axis=2), "float32")
    assert backbone.patch_shape == (*grid, 1)
    assert array(backbone.features(ops, large, (0, 255)))[0, -x.size :].tolist() == [*x.flat]


def test_a_backbone_with_a_lambda_runs_no_code_when_it_is_loaded(tmp_path):
    network = keras.Sequential([small_backbone(), keras.layers.Lambda(lambda maps: 2 * maps)])
    network = keras.Model(images := keras.Input((12, 12, 1)), network(images))
    dgdn.ImageVAE((12, 12, 1), backbone=network).save(path := tmp_path / "m.keras")
    with pytest.raises(ValueError, match="Its backbone has a Lambda"):
        dgdn.load(path)
    assert dgdn.load(path, backbone=network).backbone.network.layer is network


def test_a_hub_that_cannot_be_reached_is_named(tmp_path):
    script = """if True:
        from keras_dgdn.features import sources
        try:
            sources.fetch("hf://some/network", 224, {})
        except ValueError as error:
            print(error)"""
    hub = "http://127.0.0.1:9"
    said = python("-c", script, HF_ENDPOINT=hub, HF_HOME=str(tmp_path), HF_HUB_OFFLINE="1")
    assert f"its hub at {hub} cannot be reached" in said
