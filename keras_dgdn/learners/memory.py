"""Refusing a run that would not fit in memory, before any image is decoded."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path

import psutil

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.models import architectures
from keras_dgdn.models.architectures import Stage
from keras_dgdn.training.recipes import Recipe

# The estimate is rough, and is meant to stop only runs that have no chance.
_LIBRARIES = 1.2e9
# A weight has a gradient, two moments, a teacher's average, a best copy and copies for files.
_BYTES_PER_WEIGHT = 44
# A map's value is kept for the gradient, cut into blocks, and given switches.
_BYTES_PER_MAP_VALUE = 20
# A pixel value of a batch passes through each stage of the distortions.
_BYTES_PER_PIXEL_VALUE = 60
# A backbone takes all the windows of several images at once.
_BACKBONE_BYTES, _BACKBONE_BYTES_PER_PIXEL = 1.5e9, 3000


def available() -> float:
    """The bytes that this process can have, within a container's limit if there is one."""
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    with contextlib.suppress(OSError, ValueError):
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def _network_bytes(stages: Sequence[Stage], recipe: Recipe, batch_size: int) -> tuple[int, int]:
    """The bytes for the weights, and for a batch on its way through them."""
    top = math.prod(stages[-1].output_shape)
    kernels = sum(math.prod((*s.kernel, s.input_shape[2], s.map_shape[2])) for s in stages)
    weights = 2 * kernels + 3 * top * (recipe.code_size or 16)
    maps = sum(math.prod(stage.map_shape) for stage in stages)
    each = maps * _BYTES_PER_MAP_VALUE + math.prod(stages[0].input_shape) * _BYTES_PER_PIXEL_VALUE
    return weights * _BYTES_PER_WEIGHT, batch_size * each


def require_room(shape: Shape, architecture: str | None, recipe: Recipe, backbone: bool) -> None:
    """Refuse images of this shape if training on them would take more memory than there is."""
    if backbone:
        modelled, front = (
            (6, 6, 768),
            _BACKBONE_BYTES + _BACKBONE_BYTES_PER_PIXEL * math.prod(shape[:2]),
        )
        network = architecture or architectures.for_features(modelled)
    else:
        modelled, front = shape, 0
        network = architecture or architectures.choose(recipe.networks, shape)
    weights, batch = _network_bytes(
        architectures.parse(network, modelled), recipe, recipe.batch_size
    )
    needed, there = _LIBRARIES + front + weights + batch, available()
    if needed > there:
        advice = "Pass a smaller --size"
        advice += ", or fewer filters or more pooling in --architecture" * bool(architecture)
        advice += ". With a --backbone, large images take far less" * (not backbone)
        raise InputError(
            f"Training on images of {'×'.join(map(str, shape))} with the network {network!r} would "
            f"take about {needed / 1e9:,.1f} GB of memory, and {there / 1e9:,.1f} GB is free. "
            f"{advice}."
        )
