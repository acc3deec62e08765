"""A backbone in ONNX Runtime: its features, its kept graph, its cached export and its 8 bits."""

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import array, class_folders, shapes

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.served import ServedModel
from keras_dgdn.features.converted import Converted
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs import int8

SCALE = Preprocessing((12, 12, 1))


def transformer(activation="gelu"):
    keras.utils.set_random_seed(0)
    layers, pixels = keras.layers, keras.Input((12, 12, 1))
    tokens = layers.Conv2D(96, 4, 2)(layers.Rescaling(1 / 255)(pixels))
    tokens = layers.Reshape((25, 96))(tokens)
    seen = layers.LayerNormalization()(tokens)
    tokens += layers.MultiHeadAttention(2, 48)(seen, seen)
    tokens += layers.Dense(96)(layers.Dense(4096, activation)(layers.LayerNormalization()(tokens)))
    return keras.Model(pixels, tokens)


def convolutions():
    layers = keras.layers
    parts = [layers.Conv2D(6, 3), layers.BatchNormalization(), layers.DepthwiseConv2D(3, 2)]
    return keras.Sequential([keras.Input((12, 12, 1)), *parts, layers.ReLU()])


@pytest.mark.parametrize("make", [transformer, convolutions])
def test_the_features_are_keras_s_in_any_batch(make, tmp_path):
    backbone, x = PatchBackbone(make(), (12, 12, 1)), shapes(5)[0].astype("float32")
    converted = Converted(backbone, SCALE, tmp_path / "kept.onnx")
    expected = array(backbone.features(keras.ops, keras.ops.array(x), (0, 255)))
    run = converted._ready[1]
    np.testing.assert_allclose(found := run(x), expected, atol=1e-4, rtol=1e-4)
    np.testing.assert_array_equal(run(x[3:4]), found[3:4])
    kinds = {node.op_type for node in converted.graph().graph.node}
    assert ("LayerNormalization" in kinds) == (make is transformer)
    assert "Einsum" not in kinds


def test_a_backbone_is_converted_again_only_if_its_file_will_not_do(tmp_path, monkeypatch):
    convert, calls, path = Converted._convert, [], tmp_path / "kept.onnx"
    monkeypatch.setattr(Converted, "_convert", lambda *a: calls.append(1) or convert(*a))

    def conversions(network):
        calls.clear()
        assert Converted(PatchBackbone(network, (12, 12, 1)), SCALE, path)._ready
        return len(calls)

    assert [conversions(transformer()) for _ in range(2)] == [1, 0]
    assert conversions(transformer("tanh")) == 1  # It has the same weights.
    path.write_bytes(path.read_bytes()[:200])
    assert conversions(transformer("tanh")) == 1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    class_folders(folder / "images", 60)
    transformer().save(folder / "backbone.keras")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_dgdn.features.converted._WORTH_CONVERTING", 0)
        dgdn.train(folder / "images", out=folder / "run", backbone=folder / "backbone.keras")
    return folder


def test_an_export_runs_its_backbone_only_for_new_images(folder, tmp_path, monkeypatch):
    run, counts, whole = dgdn.Run(folder / "run"), [], ServedModel.run
    class_folders(tmp_path, 60)
    class_folders(tmp_path / "new", 3, seed=5)
    for path in tmp_path.glob("new/*/*"):
        path.rename(tmp_path / path.parent.name / f"0000{path.name}")
    images = sorted(tmp_path.glob("*/*.png"))
    expected = run.predict(images)
    monkeypatch.setattr(ServedModel, "run", lambda s, x: counts.append(len(x)) or whole(s, x))
    assert len(run._for_known_images().predict(folder / "images")) == 60
    assert counts == []
    found = run._for_known_images().predict(images)
    assert sum(counts) == 3
    for name in ("probabilities", "heat"):
        both = ([getattr(each, name) for each in results] for results in (found, expected))
        np.testing.assert_allclose(*both, atol=1e-4)


def test_a_transformer_in_8_bits(folder, tmp_path):
    model, path = str(folder / "run" / "model.keras"), tmp_path / "small.onnx"
    found = int8.export_int8(dgdn.load(model), model, path, None, None, 0.02, Reporter())
    assert found.compared == 60
    assert found.float_bytes - found.int8_bytes > 2.9 * 2 * 96 * 4096
    assert "feature_cache" not in {each.key for each in onnx.load(path).metadata_props}
    served, x = dgdn_runtime.load(path), shapes(6, seed=1)[0]
    x[0] = 255  # One scale for the whole batch would follow this image.
    together = served.run(x)
    assert list(together) == [
        "code",
        "novel",
        "novelty",
        "drift",
        "probabilities",
        "label",
        "sure",
        "heat",
    ]
    np.testing.assert_allclose(served.run(x[2:3])["heat"], together["heat"][2:3], atol=1e-5)
    (larger,) = onnxruntime.InferenceSession(path).run(["heat"], {"image": x[:1].repeat(3, 2)})
    np.testing.assert_allclose(larger, together["heat"][:1], atol=1e-5)
    exact = dgdn.Run(folder / "run").predict(x[1:])
    assert np.abs(together["probabilities"][1:] - [r.probabilities for r in exact]).mean() < 0.03
