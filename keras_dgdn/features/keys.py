"""How the feature cache names its rows. A program without Keras can read it with these."""

import hashlib
from typing import Any

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing

# The key of the features of `probe`, by which a file shows which network it belongs to.
PROBE = b"probe"
# In an export, the backbone's own values have this prefix. It takes `PIXELS` and gives `FEATURES`.
PREFIX, PIXELS, FEATURES = "backbone/", "backbone_pixels", "backbone_features"
# The export's property that holds the start of its cache's file names.
CACHE_PROPERTY = "feature_cache"


def digests(images: Any) -> list[bytes]:
    """Give the key of each image's features."""
    return [hashlib.sha256(image.tobytes()).digest() for image in np.asarray(images, "float32")]


def probe(scale: Preprocessing) -> np.ndarray:
    """Give a batch of one fixed image."""
    shape = (1, *scale.image_shape)
    black, white = scale.bounds
    return np.random.default_rng(0).uniform(black, white, shape).astype("float32")


def close(found: np.ndarray, expected: np.ndarray, tolerance: float = 1e-2) -> bool:
    """Say whether two arrays differ by at most this share of the expected one's largest value."""
    gap = np.abs(found - expected).max() if found.shape == expected.shape else np.inf
    return bool(gap <= tolerance * np.abs(expected).max())
