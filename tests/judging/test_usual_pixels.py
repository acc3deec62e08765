"""No classifier is sure of a blank frame or of noise, in the runtime or in the bare graph."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import odd_frames, shapes, tiny_dinov2, write_images
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime.errors import ModelError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.rule import Rule
from dgdn_runtime.usual import UsualPixels, measure
from keras_dgdn.graphs.finishing import finish
from keras_dgdn.judging import usual_pixels


def scenes(count, seed, shape=(48, 48, 1)):
    """Smooth images whose brightness, contrast and sharpness all vary."""
    rng = np.random.default_rng(seed)
    blurs = rng.uniform(1.5, 4, count)
    x = np.stack([ndimage.gaussian_filter(rng.normal(size=shape), (b, b, 0)) * b for b in blurs])
    x = x * rng.lognormal(4, 0.3, (count, 1, 1, 1)) + rng.normal(120, 25, (count, 1, 1, 1))
    return x.clip(0, 255).astype("uint8")


@pytest.mark.parametrize(("count", "most"), [(2, 0.5), (4, 0.2), (30, 0.03), (300, 0.01)])
def test_odd_frames_are_outside_and_few_usual_ones_are(count, most):
    scale, new = Preprocessing((48, 48, 1)), scenes(300, 100)
    limits = [usual_pixels.fit(scenes(count, seed), scale) for seed in range(5)]
    assert all(each.outside(odd_frames(scale.image_shape), scale).all() for each in limits)
    assert np.mean([each.outside(new, scale) for each in limits]) < most


def test_one_black_frame_in_training_does_not_become_usual():
    x, scale = scenes(300, 0), Preprocessing((48, 48, 1))
    x[0] = 0
    assert usual_pixels.fit(x, scale).outside(x[:1], scale).all()


@given(st.tuples(*[st.integers(1, 9)] * 2, st.integers(1, 4)), st.booleans())
def test_the_graph_agrees_with_the_runtime(shape, floats):
    rng, sides = np.random.default_rng(0), ", ".join(map(str, shape))
    ranges = tuple((-1.0 - n, 300.0 + n) for n in range(shape[2]))
    scale = Preprocessing(shape, -5, 305, None, ranges) if floats else Preprocessing(shape)
    x = scale.cast(rng.uniform(0, 255, (40, *shape)) * rng.random((40, 1, 1, 1)))
    low, high = np.quantile(measure(scale.to_unit(x)), [0.06, 0.94], axis=0) + np.c_[[-1e-3, 1e-3]]
    about = Metadata(
        scale, ("a", "b"), rule=Rule(), usual_pixels=UsualPixels(tuple(low), tuple(high))
    )
    kind = "float" if floats else "uint8"
    core = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        core ({kind}[batch, {sides}] image) => (float[batch, 2] probabilities) {{
            count = Shape <end = 1> (image)
            two = Constant <value_ints = [2]> ()
            size = Concat <axis = 0> (count, two)
            probabilities = ConstantOfShape <value = float[1] {{0.5}}> (size)
        }}"""
    )
    session = onnxruntime.InferenceSession(finish(core, about).SerializeToString())
    (sure,) = session.run(["sure"], {"image": x})
    assert 0 < sure.sum() < len(x)
    np.testing.assert_array_equal(sure, ~about.usual_pixels.outside(x, scale))
    assert Metadata.from_properties(about.to_properties(), "it") == about
    if floats:
        assert not session.run(["sure"], {"image": x * np.nan})[0].any()


def test_damaged_limits_are_named():
    about = Metadata(Preprocessing((4, 4, 1))).to_properties()
    with pytest.raises(ModelError, match="damaged metadata"):
        Metadata.from_properties(
            about | {"usual_pixels": json.dumps({"low": [], "high": []})}, "it"
        )


def test_a_model_from_scratch(run):
    odd, usual = odd_frames((12, 12, 1)), shapes(200, seed=7)[0]
    session = onnxruntime.InferenceSession(run / "model.onnx")
    assert not session.run(["sure"], {"image": odd})[0].any()
    assert not session.run(["sure"], {"image": odd_frames((60, 90, 1))})[0].any()
    assert session.run(["sure"], {"image": usual})[0].mean() > 0.9
    served = dgdn_runtime.load(run / "model.onnx")
    assert [each.sure for each in served.predict(odd)] == [False] * len(odd)
    assert dgdn.load(run / "model.keras").metadata().usual_pixels == served.metadata.usual_pixels
    assert served.unusual(odd).all()  # So it does not rest on this network's doubt.


def test_a_closed_form_of_very_few_images(tmp_path):
    tiny_dinov2(tmp_path / "dino")
    for name, images in zip("ab", np.split(scenes(4, 0), 2), strict=True):
        write_images(tmp_path / "images" / name, images)
    run = dgdn.train(tmp_path / "images", out=tmp_path / "run", backbone=tmp_path / "dino")
    about = dgdn_runtime.load(run.path / "model.onnx").metadata
    assert about.usual_pixels.outside(odd := odd_frames((48, 48, 1)), about.preprocessing).all()
    assert not about.usual_pixels.outside(scenes(4, 0), about.preprocessing).any()
    session = onnxruntime.InferenceSession(run.path / "model.onnx")
    assert not session.run(["sure"], {"image": odd})[0].any()
