"""The networks that KerasHub builds. These need the `backbones` extra, and download 480 MB."""

import importlib.util
import re

import keras
import numpy as np
import pytest
from helpers import shapes

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn import migrating
from keras_dgdn.features import hub, keras_network, sources
from keras_dgdn.tracing import numpy_ops

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("keras_hub"), reason="It needs KerasHub"),
    pytest.mark.filterwarnings("ignore"),
]
DINO, RESNET = "hf://facebook/dinov2-small", "hf://timm/resnet18.a1_in1k"


def test_dinov2_tells_shapes_apart_and_exports_from_raw_pixels(tmp_path):
    x, y = shapes(12)
    vae = dgdn.ImageVAE((12, 12, 1), backbone=DINO, seed=0)
    assert (vae.backbone.patch_shape, vae.backbone.widths) == ((12, 12, 384), [768] * 4)
    tokens = vae.modelled.inputs(x)[:, 3 * 768 :][:, :384]
    distances = np.linalg.norm(tokens[:, None] - tokens, axis=2) + 1e9 * np.eye(12)
    assert (y[distances.argmin(axis=1)] == y).mean() > 0.8
    vae.export(tmp_path / "m.onnx")
    served = dgdn_runtime.load(tmp_path / "m.onnx").predict(x[:2])
    np.testing.assert_allclose([r.code for r in served], vae.encode(x[:2]), atol=2e-3)


@pytest.mark.parametrize("side", [168, 224])
def test_our_dinov2_is_that_of_keras_hub_on_which_older_models_were_trained(side, rng):
    ours, x = sources.fetch(DINO, side, {}).network, rng.normal(size=(2, side, side, 3))
    theirs = keras_network.KerasNetwork(keras_network.from_hub(hub.download(DINO, None), side))
    assert sources.checksums(ours) == sources.checksums(theirs)
    found = ours.outputs(numpy_ops, x.astype("float32"), [2, 5, 8])
    for own, expected in zip(found, theirs.outputs(keras.ops, x, [2, 5, 8]), strict=True):
        np.testing.assert_allclose(own, expected, atol=2e-3, rtol=1e-3)


def test_resnet_is_stored_by_name_and_opens_from_a_local_copy(tmp_path):
    from huggingface_hub import hf_hub_download

    x, vae = shapes(2)[0], dgdn.ImageVAE((12, 12, 1), backbone=RESNET, seed=0)
    vae.save(path := tmp_path / "m.keras")
    assert path.stat().st_size < 10e6
    folder = hf_hub_download(RESNET[5:], "config.json").removesuffix("config.json")
    for loaded in (dgdn.load(path), dgdn.load(path, backbone=folder)):
        assert loaded.get_config()["backbone"]["name"] == RESNET
        np.testing.assert_allclose(loaded.encode(x), vae.encode(x), atol=1e-5)
    with pytest.raises(ValueError, match=r"Cannot fetch the backbone .* To use a local copy"):
        dgdn.load(path, backbone=tmp_path)


def test_a_revision_is_stored_and_used_again(tmp_path, monkeypatch):
    import huggingface_hub

    vae = dgdn.ImageVAE((12, 12, 1), backbone=f"{RESNET}@main", seed=0)
    assert re.fullmatch("[0-9a-f]{40}", revision := vae.backbone.get_config()["revision"])
    vae.save(path := tmp_path / "m.keras")
    asked, real = set(), huggingface_hub.hf_hub_download

    def download(*arguments, revision):
        asked.add(revision)
        return real(*arguments, revision=revision)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    dgdn.load(path)
    assert asked == {revision}


def test_vit_gets_its_own_size_and_scale_and_an_older_model_keeps_imagenet_s():
    x, y = shapes(6)
    vae = dgdn.ImageVAE((12, 12, 1), backbone="hf://google/vit-base-patch16-224", seed=0)
    backbone = vae.backbone
    assert (backbone.input_shape, backbone.patch_shape) == ((224, 224, 3), (14, 14, 768))
    assert backbone.get_config()["normalization"] == ([2, 2, 2], [-1, -1, -1])
    tokens = np.asarray(backbone.features(keras.ops, x.astype("float32"), (0, 255)))[:, :768]
    distances = np.linalg.norm(tokens[:, None] - tokens, axis=2) + 1e9 * np.eye(6)
    assert (y[distances.argmin(axis=1)] == y).mean() > 0.6
    old = {key: backbone.get_config()[key] for key in ("name", "source", "checksum")}
    stored = type(backbone).from_config(migrating.backbone(old), (224, 224, 3)).get_config()
    assert stored["normalization"][0][0] == pytest.approx(1 / 0.229)
