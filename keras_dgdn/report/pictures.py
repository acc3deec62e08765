"""Pictures of what a model has learned. Each is a sheet of tiles on the scale of 0 to 1."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from PIL import Image

from dgdn_runtime import InputError
from keras_dgdn.layers import blocks
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.report.figures import as_picture

if TYPE_CHECKING:
    from keras_dgdn.models.image_model import ImageModel

_COLUMNS, _ROWS = 12, 6
# The images whose codes give each dimension's spread, and the most dimensions that are walked.
LOOKED_AT, _WALKED = 1000, 512
_STEPS, _PLANE, _REACH = 7, 13, 2.5
# A tile is enlarged or shrunk to a side between these.
_LEAST_SIDE, _MOST_SIDE, _GAP = 48, 96, 2
# The value at which a dictionary element is switched on. It must outweigh the biases below it.
_IMPULSE = 10.0


def sheet(tiles: np.ndarray, columns: int, group: int | None = None) -> Image.Image:
    """Tiles in rows, with a wider gap after each `group` of columns."""
    side = max(tiles.shape[1:3])
    factor = min(math.ceil(_LEAST_SIDE / side), _MOST_SIDE / side)
    height, width = (max(1, round(n * factor)) for n in tiles.shape[1:3])
    method = Image.Resampling.NEAREST if factor >= 1 else Image.Resampling.BOX
    lefts = [c * (width + _GAP) + c // (group or columns) * 6 * _GAP for c in range(columns)]
    size = lefts[-1] + width, math.ceil(len(tiles) / columns) * (height + _GAP) - _GAP
    whole = Image.new(as_picture(tiles[0]).mode, size, "white")
    for i, tile in enumerate(tiles):
        corner = lefts[i % columns], i // columns * (height + _GAP)
        whole.paste(as_picture(tile).resize((width, height), method), corner)
    return whole


def _interpolations(codes: np.ndarray) -> np.ndarray:
    shares = np.linspace(0, 1, _COLUMNS)[:, None]
    pairs = zip(codes[: 2 * _ROWS : 2], codes[1::2], strict=False)
    return np.concatenate([first + shares * (second - first) for first, second in pairs])


def _walks(codes: np.ndarray) -> np.ndarray:
    """From the first image's code, along each dimension in turn. The widest come first."""
    spread = codes.std(axis=0)
    order = np.argsort(-spread, kind="stable")[:_WALKED]
    walked = np.tile(codes[0], (len(order), _STEPS, 1))
    steps = np.linspace(-_REACH, _REACH, _STEPS)
    walked[np.arange(len(order)), :, order] += spread[order, None] * steps
    return walked.reshape(-1, codes.shape[1])


def _plane(codes: np.ndarray) -> np.ndarray:
    """A grid over the codes' two principal directions; over their own axes if they have two."""
    centre = codes.mean(axis=0)
    axes = np.eye(2, codes.shape[1])
    if codes.shape[1] > 2:
        axes = np.linalg.svd(codes - centre, full_matrices=False)[2][:2]
    steps = np.linspace(-_REACH, _REACH, _PLANE)
    grid = np.stack(np.meshgrid(steps, -steps), axis=2).reshape(-1, 2)
    return centre + grid * (codes @ axes.T).std(axis=0) @ axes


def _dictionary(model: "ImageModel", level: int) -> np.ndarray:
    """What each element of a stage adds to the pixels, around grey, cut to where any does."""
    stage = model.decoder.stages[level]
    count = stage.dictionary.shape[3]

    def project(elements: Tensor) -> Tensor:
        centre = np.zeros((*stage.map_size, 1), "float32")
        centre[stage.map_size[0] // 2, stage.map_size[1] // 2] = _IMPULSE
        maps = stage(elements[:, None, None] * centre)
        for lower in model.decoder.stages[:level][::-1]:
            maps = lower.descend(model.decoder.activation(maps), None)[0]
        return ops.cast(maps, "float32")

    found = model.modelled.in_batches(project, np.eye(count + 1, count, dtype="float32"))
    added = found[:-1] - found[-1]
    added /= np.abs(added).max(axis=(1, 2, 3), keepdims=True) + 1e-12
    strength = np.abs(added).max(axis=(0, 3))
    rows, columns = np.nonzero(strength >= strength.max() / 100)
    return 0.5 + added[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] / 2


def _uncertainty(model: "ImageModel", pixels: np.ndarray) -> Iterator[np.ndarray]:
    """For each pooling stage, the switches' entropy over the channels: white where it is most."""
    height, width, channels = model.image_shape
    for pooled in filter(None, model.encoder.expect(ops.array(pixels, "float32")).pooled):
        entropy = -blocks.total([ops.exp(log) * log for log in pooled.log_q])
        maps = ops.convert_to_numpy(entropy).mean(axis=3) / math.log(len(pooled.log_q))
        maps = maps[:, np.arange(height) * maps.shape[1] // height]
        yield maps[:, :, np.arange(width) * maps.shape[2] // width, None].repeat(channels, axis=3)


def pictures(model: "ImageModel", x: Any) -> dict[str, Image.Image]:
    """Pillow images of what a trained model does, by name.

    They are `reconstructions`, `samples`, `interpolations`, `walks`, `plane`, `dictionary_1` and
    up, `switches` and `styles`, as far as the model has those parts.

    Args:
        model: "ImageModel" model that has pixels, the lecture's included.
        x: Raw pixels of two images or more. The first 12 are shown, and the codes of the first
            1,000 set the range of the walks and of the plane.
    """
    model.modelled.require_pixels("pictures")
    x, scale = model.modelled.check(x)[:LOOKED_AT], model.pixel_scale.get()
    if len(x) < 2:
        raise InputError("Expected at least two images for the pictures. Found one.")

    unit = scale.to_unit
    shown, codes, count = x[:_COLUMNS], model.encode(x), min(len(x), _COLUMNS)
    found = {"reconstructions": sheet(unit(np.vstack([shown, model.reconstruct(shown)])), count)}
    if hasattr(model, "sample"):
        classes = np.arange(getattr(model, "classes", 0))
        if hasattr(model, "class_names") and model.seen.fitted:
            classes = np.flatnonzero(model.mixture.seen())
        rows = classes[:20].repeat(_COLUMNS)
        drawn = (len(rows), rows) if len(rows) else (_ROWS * _COLUMNS,)
        found["samples"] = sheet(unit(model.sample(*drawn, seed=0)), _COLUMNS)
    found["interpolations"] = sheet(unit(model.decode(_interpolations(codes))), _COLUMNS)
    abreast = min(4, math.ceil(codes.shape[1] / 8))
    found["walks"] = sheet(unit(model.decode(_walks(codes))), abreast * _STEPS, _STEPS)
    found["plane"] = sheet(unit(model.decode(_plane(codes))), _PLANE)
    if hasattr(model, "restyle"):
        tiles = np.concatenate([shown[:, None], model.restyle(shown)], axis=1)
        found["styles"] = sheet(unit(np.concatenate(tiles)), tiles.shape[1])
    if hasattr(model.decoder, "stages"):
        for level in range(len(model.decoder.stages)):
            tiles = _dictionary(model, level)
            found[f"dictionary_{level + 1}"] = sheet(tiles, min(16, len(tiles)))
        if maps := list(_uncertainty(model, unit(shown))):
            found["switches"] = sheet(np.vstack([unit(shown), *maps]), count)
    return found
