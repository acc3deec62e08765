import dataclasses
import io

import numpy as np
import onnx
import onnxruntime
import PIL
import pytest
from helpers import shapes
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

import dgdn_runtime
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.rule import Catch, Rule, Tagging
from keras_dgdn.graphs.finishing import finish, replace_thresholds
from keras_dgdn.graphs.quantize import to_int8

# An image of 1×5 floats holds three probabilities, a score of novelty, and a pixel to spare.
ROW = Preprocessing((1, 5, 1), 0, 1, 1)
CLASSES = ("a", "b", "c")
CORE = """
core (float[batch, 1, 5, 1] image) => ({outputs}) <float limit = {{0.5}}> {{
    code = Flatten (image)
    first = Constant <value_ints = [0, 1, 2]> ()
    probabilities = Gather <axis = 1> (code, first)
    {heat}
    fourth = Constant <value_int = 3> ()
    novelty = Gather <axis = 1> (code, fourth)
    novel = Greater (novelty, limit)
}}"""
PROBABILITIES, NOVELTY = "float[batch, 3] probabilities", "float[batch] novelty, bool[batch] novel"


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)


def core(*outputs, heat=""):
    return parsed(CORE.format(outputs=", ".join(outputs), heat=heat))


def answers(model, images):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"image": images}), strict=True))


def rows(values):
    return np.float32(values).reshape(-1, 1, 5, 1)


def fitted(scale, images):
    kind = "uint8" if scale.dtype == "uint8" else "float"
    shape = f"{kind}[batch, {', '.join(map(str, scale.image_shape))}]"
    model = parsed(f"core ({shape} image) => ({shape} code) {{ code = Identity (image) }}")
    return answers(finish(model, Metadata(scale)), images)["code"]


def as_file(pixels):
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
        file := io.BytesIO(), "png"
    )
    return file.getvalue()


sides = st.integers(1, 40) | st.integers(41, 300)


@settings(max_examples=40)
@given(st.tuples(sides, sides), st.tuples(sides, sides), st.sampled_from([1, 3]))
@example((224, 224), (1000, 1300), 3)
@example((20, 30), (20, 30), 1)
@example((20, 30), (20, 77), 1)
@example((20, 30), (40, 40), 1)  # The order of the passes changes between these two.
@example((20, 30), (41, 40), 1)
def test_the_graph_sees_the_pixels_that_training_reads(own, given_size, channels):
    scale = Preprocessing((*own, channels))
    images = np.random.default_rng(0).integers(0, 256, (2, *given_size, channels), "uint8")
    images[1] = np.where(images[1] > 40, 255, 0)
    read = [scale.read(as_file(each)) for each in images]
    np.testing.assert_array_equal(fitted(scale, images), read)
    if int(PIL.__version__.partition(".")[0]) >= 13:
        plain = Image.open(io.BytesIO(as_file(images[0]))).resize(own[::-1], Image.BILINEAR)
        np.testing.assert_array_equal(np.atleast_3d(plain), read[0])


@given(st.tuples(sides, sides), st.tuples(sides, sides))
def test_so_does_a_graph_of_16_bit_pixels(own, given_size):
    scale = Preprocessing((*own, 1), 0, 65535, 65535)
    image = np.random.default_rng(0).integers(0, 65536, (*given_size, 1), "uint16")
    found = fitted(scale, np.float32([image]))[0]
    np.testing.assert_allclose(found, scale.read(as_file(image)), rtol=3e-7)


# Tenths make ties between classes, and probabilities that equal a threshold.
tenths = st.integers(0, 10).map(lambda n: n / 10)
rules = st.builds(
    lambda kind, **fields: kind(**fields),
    st.sampled_from([Rule, Tagging]),
    catches=st.lists(
        st.builds(Catch, st.integers(0, 2), tenths, st.just(0.9)), unique_by=lambda c: c.number
    ).map(tuple),
    max_error=st.sampled_from([None, 0.1]),
    sure_from=tenths | st.just(2.0),
    weights=st.just(()) | st.tuples(*[st.sampled_from([0.5, 1.0, 2.0, 7.3])] * 3),
)


@settings(max_examples=60)
@given(rules, rules, st.booleans())
def test_the_verdict_is_the_rule_s_and_follows_new_thresholds(first, second, has_novelty):
    images = rows(np.random.default_rng(0).integers(0, 11, (400, 5)) / 10)
    about = Metadata(ROW, CLASSES, rule=first)
    model = finish(core(PROBABILITIES, *[NOVELTY] * has_novelty), about)
    for rule in (first, second):
        found = answers(model, images)
        probabilities = found["probabilities"]
        several = isinstance(rule, Tagging)
        np.testing.assert_array_equal(found["label" + "s" * several], rule.choose(probabilities))
        if several:
            np.testing.assert_array_equal(found["label"], probabilities.argmax(axis=1))
        sure = rule.sure(probabilities, found.get("novel"))
        np.testing.assert_array_equal(found["sure"], False if sure is None else sure)
        properties = {each.key: each.value for each in model.metadata_props}
        assert Metadata.from_properties(properties, "it").rule == rule
        replace_thresholds(model, dataclasses.replace(about, rule=second))


def test_a_model_of_good_images_gives_1_for_a_novel_one():
    about = Metadata(ROW, normal_class="good", rule=Rule())
    model = finish(core(NOVELTY), about)
    images = rows([[0, 0, 0, score, 0] for score in (0.2, 0.6, 0.8, np.nan)])
    for threshold, labels in ((None, [0, 1, 1, 1]), (0.7, [0, 0, 1, 1]), (0.1, [1, 1, 1, 1])):
        found = answers(replace_thresholds(model, about, threshold), images)
        assert found["label"].tolist() == labels
        assert found["sure"].tolist() == [not label for label in labels]
        assert len(model.graph.initializer) == 1


def test_a_heat_map_may_follow_the_label_and_stays_last():
    about = Metadata(ROW, CLASSES, rule=Rule())
    model = core(PROBABILITIES, "float[batch] heat", heat="heat = Cast <to = 1> (label)")
    model.metadata_props.add(key="feature_cache", value="kept")
    image = rows([0.7, 0.1, 0.2, 0, 0])
    assert answers(finish(model, about), image)["heat"] == 0
    wary = dataclasses.replace(about, rule=Rule((Catch(2, 0.15, 0.9),)))
    found = answers(replace_thresholds(model, wary), image)
    assert (list(found), found["heat"]) == (["probabilities", "label", "sure", "heat"], 2)
    assert model.metadata_props[0].value == "kept"


@pytest.mark.parametrize("int8", [False, True])
def test_a_trained_file_takes_any_size_and_new_thresholds(run, tmp_path, int8):
    model, x = onnx.load(run / "model.onnx"), shapes(60, seed=3)[0]
    about = dgdn_runtime.load(run / "model.onnx").metadata
    if int8:
        model = to_int8(model, x)[0]
    large = x.repeat(3, axis=1).repeat(2, axis=2)
    before = answers(model, large)
    least = float(np.median(before["probabilities"][:, 0]))
    rule = Rule((Catch(0, least, 0.99),), 0.01, 0.5)
    onnx.save(replace_thresholds(model, dataclasses.replace(about, rule=rule)), tmp_path / "m.onnx")
    after = answers(model, large)
    np.testing.assert_array_equal(after["probabilities"], before["probabilities"])
    assert (after["label"] == 0).sum() > (before["label"] == 0).sum()
    assert 0 < after["sure"].sum() < len(x)
    results = dgdn_runtime.load(tmp_path / "m.onnx").predict(map(as_file, large))
    assert [r.label for r in results] == [about.class_names[n] for n in after["label"]]
    assert [r.sure for r in results] == after["sure"].tolist()
