import math
import re

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_dgdn as dgdn
from keras_dgdn.models import precision
from keras_dgdn.models.architectures import choose, parse

# The rows of the networks in docs/research/paper.md: the images' side, the classes and the network.
PAPER_DATA = {
    row[0]: (int(row[1]), int(row[2].replace(",", "") or 0), row[3])
    for row in re.findall(
        r"^\| (?!MNIST|CIFAR-10 |Flickr8k)(.+?) \| (\d+) \| ([\d,]*) ?\| `(.+?)` \|",
        (ROOT / "docs" / "research" / "paper.md").read_text("utf-8"),
        re.MULTILINE,
    )
}
assert len(PAPER_DATA) == 6


def test_the_supplement_s_mnist_network():
    model = dgdn.ImageVAE((28, 28, 1), recipe="paper")
    assert model.architecture == "30@8/3, 80@6"
    assert model.encode(np.zeros((1, 28, 28, 1), "uint8"), draws=1).shape == (1, 320)
    assert math.prod(model.encoder.stages[0].pooled_shape) == 1470


@pytest.mark.parametrize(
    ("shape", "filters"),
    [
        ((32, 32, 3), [48, 128, 128]),
        ((128, 128, 3), [48, 84, 84]),
        ((256, 256, 3), [96, 256, 512, 1024, 512]),
    ],
)
def test_the_supplement_s_other_networks(shape, filters):
    assert [stage.map_shape[2] for stage in parse(choose("paper", shape), shape)] == filters


@given(st.integers(1, 600), st.integers(1, 600), st.integers(1, 5))
def test_the_default_network_brings_any_image_down_to_one_position(height, width, channels):
    shape = (height, width, channels)
    assert parse(choose("default", shape), shape)[-1].output_shape[:2] == (1, 1)


@settings(max_examples=12)
@given(
    st.tuples(st.integers(1, 21), st.integers(1, 21), st.integers(1, 4)),
    st.sampled_from(["default", "paper", "vae-d"]),
    st.sampled_from(["3@2", "2@4s/3, 2@3", "2@3/2, 3@2/4, 2@3s, 2@3s/2, 4@9"]),
)
def test_any_depth_fits_any_image(shape, recipe, architecture):
    vae = dgdn.ImageVAE(shape, recipe=recipe, architecture=architecture, seed=0)
    x = np.random.default_rng(0).integers(0, 256, (2, *shape), "uint8")
    assert vae.reconstruct(x).shape == vae.sample(2).shape == x.shape
    assert np.isfinite(vae.encode(x, draws=2)).all()
    assert np.isfinite(vae.compute_loss(x))


def test_a_large_network_takes_mixed_precision_where_the_gpu_has_it(monkeypatch):
    def policy(architecture, **keywords):
        model = dgdn.ImageVAE((40, 40, 3), architecture=architecture, **keywords)
        return model.encoder.stages[0].dtype_policy.name

    large = "128@3s, 128@3s/8, 8@5"
    monkeypatch.setattr(precision, "gpu_has_bfloat16", lambda: True)
    assert (policy(large), policy(None)) == ("mixed_bfloat16", "float32")
    assert policy(large, dtype="float32") == "float32"
    monkeypatch.setattr(precision, "gpu_has_bfloat16", lambda: False)
    assert policy(large) == "float32"


@pytest.mark.parametrize("name", PAPER_DATA)
def test_the_paper_s_other_models_take_a_step_at_full_size(name, rng):
    side, classes, architecture = PAPER_DATA[name]
    x = rng.integers(0, 256, (2, side, side, 3), "uint8")
    keywords = {"recipe": "paper", "architecture": architecture, "seed": 0}
    if classes:
        model, y = dgdn.LabeledVAE(x.shape[1:], classes, **keywords), [classes - 1, -1]
    else:
        model, y = dgdn.CaptioningVAE(x.shape[1:], **keywords), [["a dog runs"], []]
    model.summarizes = False
    model.compile(run_eagerly=True)  # One step is quicker than tracing it.
    kernels = [model.encoder.stages[0].kernel, model.decoder.stages[-1].dictionary]
    before = [kernel.numpy() for kernel in kernels]
    assert np.isfinite(model.fit(x, y, batch_size=2, steps=1, verbose=0).history["loss"]).all()
    for kernel, old in zip(kernels, before, strict=True):
        assert 0 < np.abs(kernel.numpy() - old).max() < 1.01 * model.recipe.learning_rate
