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
    """The key of each image's features."""
    return [hashlib.sha256(image.tobytes()).digest() for image in np.asarray(images, "float32")]


def probe(scale: Preprocessing) -> np.ndarray:
    """A batch of one fixed image."""
    shape = (1, *scale.image_shape)
    black, white = scale.bounds
    return np.random.default_rng(0).uniform(black, white, shape).astype("float32")


def same_network(stored: bytes | None, expected: np.ndarray) -> bool:
    """Whether a file's row under `PROBE` has these features, as far as rounding allows."""
    if stored is None or len(stored) != expected.nbytes:
        return False
    gap = np.abs(np.frombuffer(stored, expected.dtype) - expected).max()
    return bool(gap <= 1e-2 * np.abs(expected).max())
