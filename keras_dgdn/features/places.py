"""Features that say what lies at each place of an image: its tone, its detail and its edges.

They suit images in which each thing has its own place, as in scans or on a jig.
"""

import math

import numpy as np
from PIL import Image

from keras_dgdn.features.backbone import resize
from keras_dgdn.tracing.numpy_ops import Ops, Value

# The sides of the maps. Edges are found on a finer one, and then averaged.
_TONES, _LIGHT, _SLOPES, _EDGES = 16, 4, 24, 8
_DIRECTIONS, _MOST_CHANNELS = 8, 4


def shapes(channels: int) -> list[tuple[int, int, int]]:
    """Give the shapes of the maps that `describe` makes of an image with so many channels."""
    return [*[(_TONES, _TONES, min(channels, _MOST_CHANNELS))] * 2, (_EDGES, _EDGES, _DIRECTIONS)]


def _resized(ops: Ops, maps: Value, side: int) -> Value:
    return resize(ops, maps, (side, side), Image.Resampling.BILINEAR)


def _edges(ops: Ops, grey: Value) -> Value:
    """How strongly the brightness rises in each direction, around each place."""
    grey = _resized(ops, grey, _SLOPES + 2)
    down, right = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
    angles = np.arange(_DIRECTIONS, dtype="float32") * np.float32(2 * math.pi / _DIRECTIONS)
    rises = ops.maximum(down * np.cos(angles) + right * np.sin(angles), 0.0)
    energy = resize(ops, ops.square(rises), (_EDGES, _EDGES), Image.Resampling.BOX)
    return ops.sqrt(ops.sqrt(energy + 1e-6))


def describe(ops: Ops, unit: Value) -> Value:
    """Give a row for each image, with its maps side by side. Pixels run from 0 to 1.

    The detail is what is left of the tones without the uneven light. Of more than four channels,
    neighbours are averaged.
    """
    tones, channels = _resized(ops, unit, _TONES), unit.shape[3]
    if channels > _MOST_CHANNELS:
        groups = np.arange(channels) * _MOST_CHANNELS // channels
        tones = ops.matmul(tones, np.float32(np.eye(_MOST_CHANNELS)[groups] / np.bincount(groups)))
    detail = tones - _resized(ops, _resized(ops, tones, _LIGHT), _TONES)
    maps = tones, detail, _edges(ops, ops.mean(unit, axis=3, keepdims=True))
    return ops.concatenate([ops.reshape(m, (-1, math.prod(m.shape[1:]))) for m in maps], axis=1)
