import pytest
from helpers import small_backbone

import keras_dgdn as dgdn


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    small_backbone(side=24).save(path := tmp_path_factory.mktemp("backbone") / "small.keras")
    return path


@pytest.fixture
def train(tmp_path, backbone):
    """Trains on some of this test's folders, which are named by what follows `tmp_path`."""

    def run(*folders, **keywords):
        out = tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"
        given = [tmp_path / name for name in folders]
        return dgdn.train(given, out=out, backbone=backbone, **keywords)

    return run
