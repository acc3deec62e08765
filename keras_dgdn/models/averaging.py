"""Prediction averaged over draws from the encoder (sections 4 and 5.1), with fixed noise.

The noise is a constant table, so a prediction is repeatable, does not depend on the rest of its
batch, and is the same in Keras and in an exported graph.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.encoder import Encoder

# A switch is the place where a uniform number falls among the running probabilities. Two
# runtimes round differently, so a number on a border could pick two different places. Borders are
# therefore ramps, 1 / _STEEPNESS wide, and a number on one blends the two places.
_STEEPNESS = 1000.0


class _Choices(NamedTuple):
    """A stage's blocks, ready to draw from. Both are (places, batch, blocks)."""

    borders: Tensor
    steps: Tensor


def _choices(pool: Any, maps: Tensor) -> _Choices:
    places, weights = pool.weigh(maps)
    size = math.prod(places[0].shape[1:])
    count = len(places)
    values, weights = (ops.reshape(ops.cast(ops.stack(t), "float32"), (count, -1)) for t in (places, weights))
    running = ops.matmul(np.tri(count, dtype="float32"), weights)
    steps = ops.matmul(np.eye(count, dtype="float32") - np.eye(count, k=1, dtype="float32"), values)
    borders = running * (_STEEPNESS / running[-1:])
    return _Choices(*(ops.reshape(t, (count, -1, size)) for t in (borders, steps)))


def _pick(choices: _Choices, points: Tensor) -> Tensor:
    return ops.sum(ops.clip(choices.borders - points, 0, 1) * choices.steps, axis=0)


def average_codes(
    encoder: Encoder, images: Tensor, scale: tuple[Tensor, Tensor], draws: int
) -> tuple[Tensor, Tensor]:
    """The mean over `draws` draws of the code's mean, and of the code itself."""
    # This generator's stream never changes between NumPy releases.
    random = np.random.RandomState(2016)
    stages = list(encoder.stages)
    points = {
        i: ops.convert_to_tensor(
            random.uniform(0, _STEEPNESS - 1, (draws, math.prod(stage.pooled_shape))), "float32"
        )
        for i, stage in enumerate(stages)
        if stage.pool
    }
    size = encoder.code.compute_output_shape((None, *stages[-1].pooled_shape))[1]
    epsilon = random.standard_normal((draws, size))
    rescales = [(scale[0], scale[1] - encoder.centre)] + [None] * len(stages)

    # Up to the first switches, every draw is the same.
    first, maps = min(points, default=len(stages)), images
    for i in range(first):
        maps = stages[i].infer(maps, rescales[i])
    if not points:
        mean, log_deviation = encoder.code.distribution(maps)
        return mean, mean + ops.exp(log_deviation) * epsilon.mean(axis=0).astype("float32")
    shared = _choices(stages[first].pool, stages[first].maps(maps, rescales[first]))
    epsilons = ops.convert_to_tensor(epsilon, "float32")

    def one_draw(index: Any) -> tuple[Tensor, Tensor]:
        maps = None
        for i, stage in list(enumerate(stages))[first:]:
            if stage.pool is None:
                maps = stage.infer(maps)
                continue
            choices = shared if i == first else _choices(stage.pool, stage.maps(maps))
            maps = stage.finish(ops.reshape(_pick(choices, points[i][index]), (-1, *stage.pooled_shape)))
        mean, log_deviation = encoder.code.distribution(maps)
        return mean, mean + ops.exp(log_deviation) * epsilons[index]

    if draws == 1:
        return one_draw(0)

    def add_draw(index: Tensor, sums: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        mean, code = one_draw(index)
        return sums[0] + mean, sums[1] + code

    zeros = ops.zeros((ops.shape(images)[0], size), "float32")
    means, codes = ops.fori_loop(0, draws, add_draw, (zeros, zeros))
    return means / draws, codes / draws
