"""Features that need no network: an image's texture, its tones and a tiny copy of it."""

import math
from collections.abc import Sequence

import numpy as np

from keras_dgdn.features import textures

_SIDE, _NOISE = 64, 0.2


def describe(unit: np.ndarray) -> list[np.ndarray]:
    """Several parts, each with a row for every image. Pixels run from 0 to 1."""
    down, across = (math.ceil(side / _SIDE) for side in unit.shape[1:3])
    count, height, width, channels = unit.shape
    blocks = unit[:, : height // down * down, : width // across * across]
    small = blocks.reshape(count, -1, down, width // across, across, channels).mean(axis=(2, 4))
    return [*textures.layout(small), *textures.statistics(small)]


def expected(parts: Sequence[np.ndarray]) -> list[float]:
    """What each of those parts should count for before any label is seen, and last the noise."""
    return [*[1 / len(parts)] * len(parts), _NOISE]
