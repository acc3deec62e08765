import pytest
from helpers import tiny_dinov2

from keras_dgdn.features.depths import DepthMaps


@pytest.fixture(scope="session")
def net(tmp_path_factory):
    tiny_dinov2(folder := tmp_path_factory.mktemp("heads") / "net")
    return folder


@pytest.fixture(autouse=True)
def _few_patches(monkeypatch):
    monkeypatch.setattr(DepthMaps, "least_side", 0)
