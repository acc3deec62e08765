import dataclasses
import json

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import TINY, TWO_POOLS, array, shapes

import keras_dgdn as dgdn
from keras_dgdn.graphs import ExportError, export
from keras_dgdn.tracing import convert


def assert_agreement(path, model, draws=None):
    session = onnxruntime.InferenceSession(path)
    for count in (1, 7, 256):
        x, _ = shapes(count, seed=count)
        code, probabilities = session.run(["code", "probabilities"], {"image": x})
        np.testing.assert_allclose(
            probabilities, model.predict(x, draws=draws, verbose=0), atol=1e-4, rtol=0
        )
        np.testing.assert_allclose(code, model.encode(x, draws=draws), atol=1e-3)


def test_the_file_stands_alone_and_predicts_as_keras_does(trained, run):
    assert_agreement(run / "model.onnx", trained)
    graph = onnx.load(run / "model.onnx")
    (image,) = graph.graph.input
    assert (image.name, image.type.tensor_type.elem_type) == ("image", onnx.TensorProto.UINT8)
    assert [d.dim_param or d.dim_value for d in image.type.tensor_type.shape.dim] == [
        "batch",
        "height",
        "width",
        1,
    ]
    about = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    assert about.pop("training_marks")
    assert about.pop("usual_pixels")
    rule = json.loads(json.dumps(dataclasses.asdict(trained.decider.rule)))
    assert rule.pop("weights") == []
    assert about == {
        "dgdn_format": 3,
        "class_names": ["bar", "pôle", "=box"],
        "vocabulary": [],
        "number_names": [],
        "outline_names": [],
        "least_areas": [],
        "normal_class": None,
        "defects_above": None,
        "preprocessing": {"image_shape": [12, 12, 1], "low": 0, "high": 255, "full_scale": 255}
        | {"ranges": [], "reader": 3, "region": ""},
        "rule": rule | {"multi_label": False},
    }


def test_normalization_is_folded_and_the_decoder_left_out(trained, run):
    whole = onnx.shape_inference.infer_shapes(onnx.load(run / "model.onnx"))
    outputs = ["code", "probabilities"]
    graph = onnx.utils.Extractor(whole).extract_model(["fitted_image"], outputs).graph
    kinds = [node.op_type for node in graph.node]
    assert not {"BatchNormalization", "ConvTranspose", "Sub", "Div", "Sqrt"} & set(kinds)
    last_conv = len(kinds) - kinds[::-1].index("Conv")
    assert not {"Mul", "Add"} & set(kinds[:last_conv])
    stored = sum(np.prod(tensor.dims) for tensor in graph.initializer)
    assert stored < sum(array(w).size for w in trained.encoder.weights + trained.head.weights)


@pytest.mark.parametrize("architecture", ["8@3/2, 32@5", "8@3/2, 32@3s/mean"])
def test_heat_repeats_no_convolution_and_no_kernel(architecture):
    model = dgdn.LabeledVAE((12, 12, 1), 3, architecture=architecture, seed=0)
    graph = export.to_onnx(model).graph
    assert graph.output[-1].name == "heat"
    assert [node.op_type for node in graph.node].count("Conv") == 2
    sizes = [np.prod(tensor.dims) for tensor in graph.initializer]
    assert sizes.count(array(model.encoder.stages[-1].kernel).size) == 1


@pytest.mark.parametrize(
    ("recipe", "draws"),
    [
        ("paper", None),
        ("paper", 1),
        ("paper", 0),
        ("vae-d", None),
        ("default", 4),
        (dgdn.Recipe(inference="mean"), None),
    ],
)
def test_every_way_to_predict_exports(recipe, draws, tmp_path, rng):
    model = dgdn.LabeledVAE((12, 12, 1), 3, recipe=recipe, architecture=TWO_POOLS, seed=0)
    kernel = model.head.linear.kernel
    kernel.assign(rng.normal(0, 0.2, kernel.shape))
    model.export(tmp_path / "model.onnx", format="onnx", draws=draws)
    assert_agreement(tmp_path / "model.onnx", model, draws)


def test_the_loop_over_draws_carries_only_its_count_and_its_sums():
    vae = dgdn.ImageVAE((12, 12, 1), recipe="paper", architecture=TINY, seed=0)
    (loop,) = [node for node in export.to_onnx(vae, draws=3).graph.node if node.op_type == "Loop"]
    assert len(loop.output) <= 3


def test_an_image_vae_with_float_pixels(tmp_path, rng):
    x = rng.normal(5, 2, (8, 9, 7, 4)).astype("float32")
    vae = dgdn.ImageVAE((9, 7, 4), architecture="4@3s/2, 4@3", seed=0)
    vae.fit(x, steps=2, verbose=0)
    vae.export(tmp_path / "vae.onnx")
    (code,) = onnxruntime.InferenceSession(tmp_path / "vae.onnx").run(None, {"image": x})
    np.testing.assert_allclose(code, vae.encode(x), atol=1e-4)


def test_an_export_that_disagrees_is_not_written(trained, tmp_path, monkeypatch):
    real = convert.convert
    monkeypatch.setattr(convert, "convert", lambda f, pixels: real(lambda x: f(x // 2), pixels))
    (tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises(ExportError, match=r"within 0.0001 of the model's. Found a gap of"):
        trained.export(tmp_path / "model.onnx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
