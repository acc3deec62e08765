"""Changing an image and the teacher's map of it together, so that the map stays true."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.layers import noise
from keras_dgdn.layers.replicas import Tensor

# The log of the largest zoom and of the largest change of contrast, and shares of the side and of
# the range of tones. They are small, since the answer may rest on a small thing at the edge.
_ZOOM, _CONTRAST, _SHIFT, _BRIGHTNESS = 0.08, 0.25, 0.05, 0.08
# A mark's half length and half width, as shares of the image's side, and its opacity.
_LENGTHS, _WIDTHS, _OPACITIES = (0.015, 0.25), (0.006, 0.06), (0.3, 0.8)


def _centres(size: int) -> np.ndarray:
    """Those of `size` even cells, on a side that runs from -0.5 to 0.5."""
    return ((np.arange(size) + 0.5) / size - 0.5).astype("float32")


def _reading(size: int, factor: Tensor, shift: Tensor, whole: bool) -> Tensor:
    """Each image's matrix from the old cells of a side to the new. The edge goes on outside."""
    places = ops.clip((_centres(size) * factor + shift + 0.5) * size - 0.5, 0, size - 1)
    places = ops.round(places) if whole else places
    return ops.relu(1 - ops.abs(places[:, :, None] - np.arange(size, dtype="float32")))


def _moved(maps: Tensor, moves: Sequence[tuple[Tensor, Tensor]], whole: bool) -> Tensor:
    """With `whole`, values are copied and not blended, which keeps fine texture."""
    for move in moves:
        _, size, other, channels = maps.shape
        maps = ops.matmul(
            _reading(size, *move, whole), ops.reshape(maps, (-1, size, other * channels))
        )
        maps = ops.transpose(ops.reshape(maps, (-1, size, other, channels)), (0, 2, 1, 3))
    return maps


class Views(keras.layers.Layer):
    """Draws copies of images whose pixels run from 0 to 1.

    Args:
        flips: Whether a copy may be upside down, and whether it may be mirrored.
        seed: Fixes the draws.
        reach: A factor for the zoom and the shift.
    """

    def __init__(self, flips: Sequence[bool], seed: int, reach: float = 1.0, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.flips, self.reach, self.generator = tuple(flips), reach, noise.Generator(seed)
        self.built = True

    def _draws(self, images: Tensor, count: int) -> list[Tensor]:
        """`count` columns of numbers from 0 to 1, with a row for each image."""
        found = noise.uniform((ops.shape(images)[0], count), self.generator)
        return ops.split(found, count, axis=1)

    def move(self, images: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Flip, zoom, shift and relight the images, and move the maps with them."""
        contrast, brightness, *draws = (2 * each - 1 for each in self._draws(images, 8))
        moves = []
        for allowed, (flip, zoom, shift) in zip(self.flips, (draws[:3], draws[3:]), strict=True):
            factor = ops.exp(zoom * _ZOOM * self.reach)
            factor = ops.where(flip < 0, -factor, factor) if allowed else factor
            moves.append((factor, shift * _SHIFT * self.reach))
        flat = ops.reshape(_moved(images, moves, True), (-1, math.prod(images.shape[1:])))
        mean = ops.mean(flat, axis=1, keepdims=True)
        flat = (flat - mean) * ops.exp(contrast * _CONTRAST) + mean + brightness * _BRIGHTNESS
        return ops.reshape(ops.clip(flat, 0, 1), (-1, *images.shape[1:])), _moved(
            maps, moves, False
        )

    def mark(self, images: Tensor, share: float, grid: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Put a spot or a scratch on this share of the images.

        Also gives an (n, *grid) map, which is 1 where most of the mark lies and 0 without one.
        """
        _, height, width, _ = images.shape
        lot, row, column, turn, bend, long, wide, opacity, tone = self._draws(images, 9)
        long, wide, opacity = (
            low * (high / low) ** draw
            for (low, high), draw in ((_LENGTHS, long), (_WIDTHS, wide), (_OPACITIES, opacity))
        )
        rows = np.repeat(_centres(height), width) - 0.9 * (row - 0.5)
        columns = np.tile(_centres(width), height) - 0.9 * (column - 0.5)
        sine, cosine = ops.sin(turn * math.pi), ops.cos(turn * math.pi)
        along = rows * cosine + columns * sine
        across = columns * cosine - rows * sine + 4 * (bend - 0.5) * along * along
        inside = 1.5 - ops.square(along / long) - ops.square(across / wide)
        mask = ops.clip(inside, 0, 1) * ops.cast(lot < share, "float32")
        grey = ops.reshape(ops.mean(images, axis=3), (-1, height * width))
        # A mark is the likelier to be light, the darker the place is.
        light = ops.sum(mask * (0.45 * tone - grey), axis=1, keepdims=True) > 0
        colour = ops.cast(light, "float32")[:, :, None, None]
        marked = images + ops.reshape(mask * opacity, (-1, height, width, 1)) * (colour - images)
        down, right = (
            np.eye(cells, dtype="float32")[np.arange(size) * cells // size]
            for cells, size in zip(grid, (height, width), strict=True)
        )
        cover = ops.matmul(down.T, ops.matmul(ops.reshape(mask, (-1, height, width)), right))
        return marked, cover / (ops.max(cover, axis=(1, 2), keepdims=True) + 1e-6)
