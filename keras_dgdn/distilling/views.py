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
# Of the flaws, the first share lies anywhere and the others on an edge. The second share are dents.
_ANYWHERE, _BENT = 0.3, 0.35
# A dent's half length and half width, and how far it moves the pixels, as shares of the side.
_DENT_SIZES, _BENDS = ((0.02, 0.06), (0.015, 0.04)), (0.01, 0.03)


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


def _between(bounds: tuple[float, float], draw: Tensor) -> Tensor:
    return bounds[0] * (bounds[1] / bounds[0]) ** draw


def _cover(mask: Tensor, shape: Sequence[int], grid: Sequence[int]) -> Tensor:
    down, right = (
        np.eye(cells, dtype="float32")[np.arange(size) * cells // size]
        for cells, size in zip(grid, shape, strict=True)
    )
    cover = ops.matmul(down.T, ops.matmul(ops.reshape(mask, (-1, *shape)), right))
    return cover / (ops.max(cover, axis=(1, 2), keepdims=True) + 1e-6)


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

    def _stroke(self, shape: Sequence[int], row: Tensor, column: Tensor, sizes: Any) -> Tensor:
        """A flat mask for each image, round a place whose coordinates run from -0.5 to 0.5."""
        (height, width), (turn, bend, *draws) = shape, self._draws(row, 4)
        long, wide = (_between(*pair) for pair in zip(sizes, draws, strict=True))
        rows = np.repeat(_centres(height), width) - row
        columns = np.tile(_centres(width), height) - column
        sine, cosine = ops.sin(turn * math.pi), ops.cos(turn * math.pi)
        along = rows * cosine + columns * sine
        across = columns * cosine - rows * sine + 4 * (bend - 0.5) * along * along
        return ops.clip(1.5 - ops.square(along / long) - ops.square(across / wide), 0, 1)

    def _painted(self, images: Tensor, mask: Tensor) -> Tensor:
        (_, height, width, _), (opacity, tone) = images.shape, self._draws(images, 2)
        grey = ops.reshape(ops.mean(images, axis=3), (-1, height * width))
        # A mark is the likelier to be light, the darker the place is.
        light = ops.sum(mask * (0.45 * tone - grey), axis=1, keepdims=True) > 0
        colour, paint = ops.cast(light, "float32")[:, :, None, None], _between(_OPACITIES, opacity)
        return images + ops.reshape(mask * paint, (-1, height, width, 1)) * (colour - images)

    def mark(self, images: Tensor, share: float, grid: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Put a spot or a scratch on this share of the images.

        Also gives an (n, *grid) map, which is 1 where most of the mark lies and 0 without one.
        """
        shape, (lot, row, column) = images.shape[1:3], self._draws(images, 3)
        mask = self._stroke(shape, 0.9 * (row - 0.5), 0.9 * (column - 0.5), (_LENGTHS, _WIDTHS))
        mask = mask * ops.cast(lot < share, "float32")
        return self._painted(images, mask), _cover(mask, shape, grid)

    def _on_an_edge(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Draw a row and a column for each image, most likely where its tone changes quickly."""
        small = ops.mean(ops.average_pool(images, max(1, min(images.shape[1:3]) // 32)), axis=3)
        steps = ops.square(small[:, 1:, 1:] - small[:, :-1, 1:])
        steps = steps + ops.square(small[:, 1:, 1:] - small[:, 1:, :-1])
        _, rows, columns = steps.shape
        ends = ops.cumsum(ops.reshape(steps, (-1, rows * columns)) + 1e-9, axis=1)
        below = ends < self._draws(images, 1)[0] * ends[:, -1:]
        place = ops.sum(ops.cast(below, "float32"), axis=1, keepdims=True)
        row = ops.floor(place / columns)
        return (row + 1) / (rows + 1) - 0.5, (place - row * columns + 1) / (columns + 1) - 0.5

    def flaw(self, images: Tensor, share: float, grid: Sequence[int]) -> tuple[Tensor, Tensor]:
        """As `mark`, but many of the flaws are on the part's edges, and some bend those."""
        shape, (lot, kind, row, column, turn, far) = images.shape[1:3], self._draws(images, 6)
        edge_row, edge_column = self._on_an_edge(images)
        row = ops.where(kind < _ANYWHERE, 0.9 * (row - 0.5), edge_row)
        column = ops.where(kind < _ANYWHERE, 0.9 * (column - 0.5), edge_column)
        bent, chosen = ops.cast(kind > 1 - _BENT, "float32"), ops.cast(lot < share, "float32")
        dent = self._stroke(shape, row, column, _DENT_SIZES) * chosen * bent
        mark = self._stroke(shape, row, column, (_LENGTHS, _WIDTHS)) * chosen * (1 - bent)
        shifts = (_between(_BENDS, far) * way(2 * math.pi * turn) for way in (ops.sin, ops.cos))
        moved = _moved(images, [(1.0, shift) for shift in shifts], True)
        images = images + ops.reshape(dent, (-1, *shape, 1)) * (moved - images)
        return self._painted(images, mark), _cover(mark + dent, shape, grid)
