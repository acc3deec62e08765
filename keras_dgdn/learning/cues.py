"""What each pixel says about where a class ends. All planes are (n, channels, height, width)."""

import functools
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from keras_dgdn.features.backbone import resize
from keras_dgdn.tracing.numpy_ops import Ops, Value

# The widths of the Gaussian filters, in pixels.
_SCALES = (1, 2, 4)
# The patches' scores, times this, are the logits that say where each class's own colour is taken.
_SHARPNESS = 16.0


@functools.lru_cache(maxsize=64)
def _filter(size: int, scale: int, order: int) -> np.ndarray:
    """The matrix that smooths one axis and takes a derivative along it."""
    found = ndimage.gaussian_filter1d(
        np.eye(size, dtype="float32"), scale, 0, order, mode="nearest"
    )
    return found * np.float32(scale**order)


def _filtered(ops: Ops, planes: Value, scale: int, down: int, across: int) -> Value:
    height, width = planes.shape[2:]
    return ops.matmul(
        ops.matmul(_filter(height, scale, down), planes), _filter(width, scale, across).T
    )


def of_texture(ops: Ops, pixels: Value) -> Value:
    """Give each pixel's contrast, slope and curvature at several scales. None shows its colour."""
    grey, found = ops.mean(pixels, axis=1, keepdims=True), []
    for scale in _SCALES:
        orders = (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)
        down, across, first, second, mixed = (_filtered(ops, grey, scale, *each) for each in orders)
        middle = (first + second) * 0.5
        gap = ops.sqrt(ops.square(first - middle) + ops.square(mixed) + 1e-7)
        slope = ops.sqrt(ops.square(down) + ops.square(across) + 1e-7)
        found += [_filtered(ops, pixels, scale, 0, 0) - pixels, slope, middle + gap, middle - gap]
    return ops.concatenate(found, axis=1)


def of_classes(ops: Ops, pixels: Value, scores: Value, grid: Sequence[int]) -> Value:
    """Enlarge the patches' (n, places, classes) scores, and compare each pixel with each class.

    A class's colour is taken from the same image, so a new stain or light does little harm.
    """
    (_, channels, height, width), classes = pixels.shape, scores.shape[2]
    maps = ops.reshape(ops.transpose(scores, (0, 2, 1)), (-1, *grid, 1))
    maps = ops.reshape(
        resize(ops, maps, (height, width), Image.Resampling.BICUBIC), (-1, classes, height * width)
    )
    shares = ops.softmax(maps * _SHARPNESS, axis=1)
    flat = ops.reshape(
        pixels - ops.mean(pixels, axis=(2, 3), keepdims=True), (-1, channels, height * width)
    )
    colours = ops.matmul(shares, ops.transpose(flat, (0, 2, 1))) / (
        ops.sum(shares, axis=2, keepdims=True) + 1e-3
    )
    gaps = ops.sum(ops.square(flat), axis=1, keepdims=True) - ops.matmul(colours * 2.0, flat)
    gaps = ops.maximum(gaps + ops.sum(ops.square(colours), axis=2, keepdims=True), 0.0)
    both = ops.concatenate([maps, ops.log(gaps / float(channels) + 1e-3)], axis=1)
    return ops.reshape(both, (-1, 2 * classes, height, width))
