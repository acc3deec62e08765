import gc
import os
from pathlib import Path

if "PYTEST_XDIST_WORKER" in os.environ:
    # Each core has a worker already, and threads that wait on tiny operations double their cost.
    for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")

# Before Keras, so that it sets TensorFlow up as it does in the processes that tests start.
import keras_dgdn as dgdn

# isort: split
import numpy as np
import pytest
from helpers import SENTENCES, TINY, shapes, small_captioner
from hypothesis import settings

gc.set_threshold(100_000, 50, 50)  # Tracing makes millions of objects that live on.
collect_ignore = ["devices.py"]  # A program that tests start.
settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
# With `--hypothesis-profile long`, a test that damages files goes on for minutes.
settings.register_profile("long", max_examples=40_000, deadline=5000, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: item.path.name != "test_backends.py")


@pytest.fixture(scope="session", autouse=True)
def _cache_of_their_own(tmp_path_factory):
    os.environ["DGDN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    if "DGDN_DATA" not in os.environ:
        pytest.skip("DGDN_DATA does not name the folder of public data")
    return Path(os.environ["DGDN_DATA"])


@pytest.fixture(scope="session")
def trained():
    """A small default model that has learned the shapes from 12 labels. Do not change it."""
    x, y = shapes(240)
    y[12:] = -1
    model = dgdn.LabeledVAE((12, 12, 1), ["bar", "pôle", "=box"], architecture=TINY, seed=0)
    model.compile()
    model.fit(x, y, steps=800, batch_size=32, validation_data=shapes(60, seed=1), verbose=0)
    return model


@pytest.fixture(scope="session")
def run(trained, tmp_path_factory):
    """A folder with that model's `model.keras` and `model.onnx`."""
    folder = tmp_path_factory.mktemp("run")
    trained.save(folder / "model.keras")
    trained.export(folder / "model.onnx", format="onnx")
    return folder


@pytest.fixture(scope="session")
def captioner():
    """A model that has learned a sentence for each shape from 30 captions. Do not change it."""
    x, y = shapes(90)
    captions = [
        [f"{SENTENCES[n][0].upper()}{SENTENCES[n][1:]}."] * (i < 30) for i, n in enumerate(y)
    ]
    model = dgdn.CaptioningVAE(
        (12, 12, 1), architecture="8@3/2, 16@3", recipe=small_captioner(), seed=0
    )
    model.fit(x, captions, steps=200, verbose=0)
    return model


@pytest.fixture
def rng():
    return np.random.default_rng(0)
