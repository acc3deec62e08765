import numpy as np
import pytest
from helpers import tiny_dinov2


@pytest.fixture(scope="session")
def dino(tmp_path_factory):
    tiny_dinov2(folder := tmp_path_factory.mktemp("backbone") / "dino")
    return folder


@pytest.fixture(scope="session")
def greys():
    """Makes grainy images of three classes, whose shades overlap, and their class numbers."""

    def made(count, seed=0):
        rng, y = np.random.default_rng(seed), np.arange(count) % 3
        shades = rng.normal(80 + 45 * y, 18)[:, None, None, None]
        return (shades + rng.normal(0, 12, (count, 28, 28, 1))).clip(0, 255).astype("uint8"), y

    return made
