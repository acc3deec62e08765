"""The default backbone's path, on a tiny network with DINOv2's layout and random weights."""

import json

import keras
import numpy as np
import onnx
import pytest
from helpers import array, marked, python, tiny_dinov2, write_images

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.rule import Catch, Rule
from keras_dgdn.features import cache, hub
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.graphs.export import export_onnx
from keras_dgdn.graphs.finishing import replace_thresholds
from keras_dgdn.learners import approach
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.using import opening

SHAPE = (48, 48)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (x, y, _) = tmp_path_factory.mktemp("solved"), marked(60, SHAPE)
    tiny_dinov2(folder / "dino")
    write_images(folder / "images" / "good", x[y == 0])
    write_images(folder / "images" / "marked", x[y == 1])
    return folder


@pytest.fixture
def usual(folder, monkeypatch):
    monkeypatch.setattr(approach, "USUAL_BACKBONE", str(folder / "dino"))


@pytest.mark.parametrize(
    ("kind", "shape"),
    [(PatchBackbone, (48, 40, 1)), (PatchBackbone, (230, 60, 5)), (Backbone, (48, 40, 3))],
)
def test_numpy_keras_and_the_graph_give_the_same_features(folder, rng, kind, shape):
    backbone, x = kind(folder / "dino", shape), rng.uniform(0, 255, (3, *shape)).astype("float32")
    expected = backbone.features(numpy_ops, x, (0, 255))
    in_keras = array(backbone.features(keras.ops, keras.ops.array(x), (0, 255)))
    in_graph = cache.open_cache(backbone, Preprocessing(shape)).engine.exact(x)
    assert expected.shape == (3, backbone.size)
    np.testing.assert_allclose([in_keras, in_graph], [expected] * 2, atol=1e-4)


@pytest.mark.parametrize("images", ["images", "images/good"])
def test_a_run_needs_no_keras_and_its_file_opens_in_keras(folder, tmp_path, images):
    run, dino = tmp_path / "run", folder / "dino"
    script = f"""
import sys, _dgdn_command
from keras_dgdn.cli.app import app
app(["train", {str(folder / images)!r}, "--backbone", {str(dino)!r}, "--out", "run"], standalone_mode=False)
app(["export", "run/model.keras", "again.onnx", "--false-alarms", "0.2"], standalone_mode=False)
assert "keras" not in sys.modules
"""  # noqa: E501
    python("-c", script, cwd=tmp_path)
    x, metrics = marked(6, SHAPE, seed=1)[0], json.loads((run / "metrics.json").read_text())
    assert (metrics["steps"], metrics["kind"]) == (0, "normal" if "good" in images else "classes")
    served, model = dgdn.Run(run).predict(x), keras.saving.load_model(run / "model.keras")
    np.testing.assert_allclose([each.code for each in served], model.encode(x), atol=1e-3)
    np.testing.assert_allclose([each.novelty for each in served], model.novelty(x), atol=1e-3)
    assert [each.novel for each in served] == model.is_novel(x).tolist()
    first = "probabilities" if metrics["kind"] == "classes" else "code"
    expected = [getattr(each, first) for each in served]
    np.testing.assert_allclose([model.predict(x, verbose=0), model(x)], [expected] * 2, atol=1e-3)
    assert dgdn_runtime.load(tmp_path / "again.onnx").metadata.rule.false_alarms == 0.2
    model.save(tmp_path / "again.keras")
    again = opening.open_predictor(tmp_path / "again.keras", novelty=None).predict(x)
    np.testing.assert_allclose([getattr(each, first) for each in again], expected, atol=1e-3)


def test_fit_gives_the_model_that_train_does_and_takes_no_step(folder, tmp_path):
    run = dgdn.train(folder / "images", out=tmp_path, backbone=folder / "dino")
    data = dgdn.read_images(folder / "images", backbone=folder / "dino", validation=0)
    model = dgdn.LabeledVAE(data.image_shape, data.class_names, backbone=folder / "dino")
    history, x = model.fit(data, verbose=0).history, marked(20, SHAPE, seed=1)[0]
    assert (int(model.optimizer.iterations.numpy()), len(history["accuracy"])) == (0, 1)
    expected = [each.probabilities for each in run.predict(x)]
    np.testing.assert_allclose(model.predict(x, verbose=0), expected, atol=1e-3)
    assert model.log_likelihood(x).min() > model.log_likelihood(0 * x[:1])


@pytest.mark.usefixtures("usual")
def test_large_images_get_the_backbone_unless_a_flag_needs_scratch(folder, tmp_path):
    def notes(images, **keywords):
        return " ".join(dgdn.check(images, **keywords)["notes"])

    assert dgdn.train(folder / "images", out=tmp_path / "run").metrics["backbone"].endswith("dino")
    assert "is built on" in notes(folder / "images")
    assert "from scratch, because of --minutes" in notes(folder / "images", minutes=1)
    write_images(tmp_path / "tiny", marked(4, (40, 40))[0])
    assert "built on" not in notes(folder / "images", backbone="none") + notes(tmp_path / "tiny")


@pytest.mark.parametrize(
    "keyword", [{"head": "svm"}, {"augment": "photo"}, {"architecture": "8@1"}]
)
def test_a_flag_that_a_closed_form_ignores_is_refused(folder, tmp_path, keyword):
    with pytest.raises(ValueError, match=f"Expected no --{next(iter(keyword))} on a backbone"):
        dgdn.train(folder / "images", out=tmp_path, backbone=folder / "dino", **keyword)


def test_without_the_hub_a_run_stops_and_names_both_ways_on(folder, tmp_path, monkeypatch):
    def offline(*_):
        raise OSError("no network")

    monkeypatch.setattr(hub, "download", offline)
    with pytest.raises(ValueError, match=r"no network.*--backbone PATH.*--backbone none"):
        dgdn.train(folder / "images", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_heat_map_follows_thresholds_that_replace_a_file_s_own(folder, tmp_path):
    run = dgdn.train(folder / "images", out=tmp_path / "run", backbone=folder / "dino")
    model, x = opening.open_model(run.path / "model.keras", None), marked(6, SHAPE, seed=1)[0]
    model.decider.rule = Rule((Catch(1, 0.0, 1.0),))
    graph = replace_thresholds(onnx.load(run.path / "model.onnx"), model.metadata())
    onnx.save(graph, tmp_path / "replaced.onnx")
    export_onnx(model.for_export(), tmp_path / "new.onnx", novelty=True)
    paths = run.path / "model.onnx", tmp_path / "replaced.onnx", tmp_path / "new.onnx"
    old, replaced, new = (dgdn_runtime.load(path).run(x) for path in paths)
    assert (old["label"].min(), replaced["label"].min()) == (0, 1)
    assert np.abs(replaced["heat"] - old["heat"]).max() > 0.01
    np.testing.assert_allclose(replaced["heat"], new["heat"], atol=1e-5)
