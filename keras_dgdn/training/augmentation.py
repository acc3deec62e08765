"""Distortions that leave an image's label unchanged, computed on the training device."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from keras_dgdn.layers import noise
from keras_dgdn.layers.replicas import Tensor

_KNOTS = 5  # The elastic field is smooth between this many points along each side.


@dataclasses.dataclass(frozen=True)
class Limits:
    """How far each distortion goes. Lengths are shares of the image's side."""

    turn: float = 15.0  # degrees
    mirror: bool = False
    zoom: float = 0.2  # log of the factor
    stretch: float = 0.15  # log of the factor
    shear: float = 0.2
    shift: float = 0.1
    elastic: float = 0.06
    contrast: float = 0.4  # log of the factor
    brightness: float = 0.15
    saturation: float = 1.0
    colour: float = 0.0
    cutout: float = 0.5

    def scaled(self, strength: float) -> "Limits":
        """Each distance times `strength`. Mirroring stays, and so does turning any way."""
        whole = {"mirror"} | ({"turn"} if self.turn == 180 else set())
        changes = {name: strength * far for name, far in vars(self).items() if name not in whole}
        return dataclasses.replace(self, **changes)


KINDS = {
    "upright": Limits(),
    "photo": Limits(mirror=True, turn=10.0, elastic=0.03, colour=0.08),
    "overhead": Limits(mirror=True, turn=180.0),
}
# Captions name colours and small things, so a captioner's images keep more of both.
_GENTLE: dict[str, Any] = {
    "contrast": 0.15,
    "brightness": 0.05,
    "saturation": 0.2,
    "colour": 0.0,
    "cutout": 0.25,
}


def check_augment(augment: Any) -> Any:
    """Return `augment` if it names a kind of distortion, or is a layer that can be stored."""
    if isinstance(augment, keras.layers.Layer):
        parts = augment._flatten_layers()  # noqa: SLF001  Keras has no public way to list them.
        if any(isinstance(part, keras.layers.Lambda) for part in parts):
            raise InputError(
                "Expected an `augment` layer without Lambda layers, whose code would have to be "
                "stored in the model. Found one. Subclass keras.layers.Layer instead."
            )
    elif augment not in (*KINDS, "none"):
        raise InputError(
            f"Expected `augment` to be one of {[*KINDS, 'none']} or a layer. Found: {augment!r}."
        )
    return augment


def _bumps(size: int) -> np.ndarray:
    """(knots, size) weights that interpolate smoothly between the knots."""
    distance = np.linspace(0, _KNOTS - 1, size) - np.arange(_KNOTS)[:, None]
    weights = np.exp(-2 * distance**2)
    return weights / weights.sum(axis=0)


def _grid(height: int, width: int) -> np.ndarray:
    """Per pixel: its row and column from the centre, a one, and each knot's weight."""
    rows, columns = np.mgrid[:height, :width] - (np.array([height, width])[:, None, None] - 1) / 2
    knots = np.einsum("ah,bw->abhw", _bumps(height), _bumps(width)).reshape(-1, height, width)
    planes = np.concatenate([[rows, columns, np.ones_like(rows)], knots])
    return planes.reshape(len(planes), -1).astype("float32")


def _resample(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Read each image bilinearly at (batch, pixels) coordinates. The edge goes on outside."""
    batch, height, width, channels = ops.shape(images)
    rows, columns = ops.clip(rows, 0, height - 1), ops.clip(columns, 0, width - 1)
    top, left = ops.floor(rows), ops.floor(columns)
    # Each pixel is stored with its three neighbours, so that one gather fetches all four.
    wide = ops.concatenate([images, ops.roll(images, -1, axis=2)], axis=3)
    corners = ops.concatenate([wide, ops.roll(wide, -1, axis=1)], axis=3)
    first = ops.arange(batch, dtype="int32")[:, None] * (height * width)
    index = first + ops.cast(top * width + left, "int32")
    found = ops.take(ops.reshape(corners, (-1, 4 * channels)), ops.reshape(index, (-1,)), axis=0)
    a, b, c, d = ops.unstack(ops.reshape(ops.transpose(found), (4, channels, -1)))
    down, right = ops.reshape(rows - top, (1, -1)), ops.reshape(columns - left, (1, -1))
    upper, lower = a + (b - a) * right, c + (d - c) * right
    return ops.reshape(ops.transpose(upper + (lower - upper) * down), (-1, height, width, channels))


class Distortion(keras.layers.Layer):
    """Warps, relights and blots images whose pixels run from 0 to 1."""

    def __init__(
        self,
        kind: str,
        seed: int | None = None,
        gentle: bool = False,
        strength: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.limits = dataclasses.replace(KINDS[kind], **(_GENTLE if gentle else {})).scaled(
            strength
        )
        self.generator = noise.Generator(seed)

    def _signed(self, *shape: Any) -> Tensor:
        return 2 * noise.uniform(shape, self.generator) - 1

    def _warp(self, images: Tensor) -> Tensor:
        limits = self.limits
        batch, height, width, _ = ops.shape(images)
        draws = self._signed(batch, 7 + 2 * _KNOTS**2)
        turn, flip = draws[:, :1] * math.radians(limits.turn), draws[:, 1:2]
        zoom, stretch, shear, down, right, field_y, field_x = ops.split(
            draws[:, 2:], [1, 2, 3, 4, 5, 5 + _KNOTS**2], axis=1
        )
        tall = ops.exp(zoom * limits.zoom + stretch * limits.stretch)
        wide = ops.exp(zoom * limits.zoom - stretch * limits.stretch)
        if limits.mirror:
            wide = ops.where(flip < 0, -wide, wide)
        slanted = turn + shear * limits.shear
        rows = [tall * ops.cos(turn), wide * ops.sin(turn)]
        rows += [down * limits.shift * height + (height - 1) / 2, field_y * limits.elastic * height]
        columns = [-tall * ops.sin(slanted), wide * ops.cos(turn)]
        columns += [
            right * limits.shift * width + (width - 1) / 2,
            field_x * limits.elastic * width,
        ]
        grid = _grid(height, width)
        return _resample(
            images, *(ops.matmul(ops.concatenate(row, axis=1), grid) for row in (rows, columns))
        )

    def _relight(self, images: Tensor) -> Tensor:
        limits = self.limits
        batch, height, width, channels = ops.shape(images)
        draws = self._signed(batch, 3 + channels)
        contrast, brightness, saturation, tint = ops.split(draws[:, :, None], [1, 2, 3], axis=1)
        # Planes, not pixels: broadcasting over a short last axis is slow on a CPU.
        planes = ops.transpose(ops.reshape(images, (-1, height * width, channels)), (0, 2, 1))
        if channels == 3:
            grey = ops.mean(planes, axis=1, keepdims=True)
            planes = grey + (planes - grey) * (1 + saturation * limits.saturation)
        mean = ops.mean(planes, axis=(1, 2), keepdims=True)
        level = mean + brightness * limits.brightness + tint * limits.colour
        planes = ops.clip((planes - mean) * ops.exp(contrast * limits.contrast) + level, 0, 1)
        planes = ops.where(self._hole(batch, height, width), mean, planes)
        return ops.reshape(ops.transpose(planes, (0, 2, 1)), (-1, height, width, channels))

    def _hole(self, batch: Any, height: int, width: int) -> Tensor:
        """A (batch, 1, pixels) mask that is true in one random square."""
        row, column, size = ops.split(self._signed(batch, 3), 3, axis=1)
        reach = (size + 1) / 2 * self.limits.cutout
        rows, columns = _grid(height, width)[:2] * 2 / np.array([[height], [width]], "float32")
        return (ops.maximum(ops.abs(row - rows), ops.abs(column - columns)) < reach)[:, None]

    def call(self, images: Tensor) -> Tensor:
        return self._relight(self._warp(images))

    def compute_output_shape(self, images_shape: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(images_shape)
