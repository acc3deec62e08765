"""Prediction averaged over draws from the encoder (sections 4 and 5.1), with fixed noise.

The noise is a constant table, so a prediction is repeatable, does not depend on the rest of its
batch, and is the same in Keras and in an exported graph.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from keras_dgdn.layers import blocks
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.encoder import Encoder

# Two runtimes round differently, so a near tie could give each a different switch. Places whose
# noisy logits are within this of the best are therefore blended. About one block in a hundred is.
_TIE = 0.01


def _pick(values: Tensor, noisy_logits: Tensor) -> Tensor:
    """Each block's value where its logit plus Gumbel noise is largest: a draw from the softmax."""
    # ONNX Runtime is slow to reduce over a middle axis: hence the slices and the matrix products.
    top = blocks.largest(ops.split(noisy_logits, values.shape[1], axis=1))
    weights = ops.relu(noisy_logits - (top - _TIE))
    ones = np.ones((1, values.shape[1]), "float32")
    return ops.matmul(ones, weights * values) / ops.matmul(ones, weights)


def _drawing(
    encoder: Encoder, images: Tensor, scale: tuple[Tensor, Tensor], draws: int
) -> Callable[[Any], tuple[Tensor, Tensor, Tensor]]:
    """A function from a draw's number to its code's mean, its code and its top map."""
    stages = list(encoder.stages)
    size = encoder.code.compute_output_shape((None, *stages[-1].pooled_shape))[1]
    random = np.random.RandomState(2016)  # Its stream never changes between NumPy releases.
    epsilon = ops.convert_to_tensor(random.standard_normal((draws, size)), "float32")
    # Each draw reads a window of its stage's table, one column further on than the draw before.
    # Every block then gets fresh noise in every draw, from a table the size of one draw's.
    gumbel = {
        i: ops.convert_to_tensor(
            random.gumbel(size=(stage.pool_size**2, math.prod(stage.pooled_shape) + draws - 1)),
            "float32",
        )
        for i, stage in enumerate(stages)
        if stage.pool
    }
    rescales = [(scale[0], scale[1] - encoder.centre)] + [None] * len(stages)

    # Up to the first switches, every draw is the same.
    first, start = min(gumbel, default=len(stages)), images
    for i in range(first):
        start = stages[i].infer(start, rescales[i])
    if gumbel:
        lowest: Any = stages[first]
        shared = lowest.pool.stack(lowest.maps(start, rescales[first]))

    def one_draw(index: Any) -> tuple[Tensor, Tensor, Tensor]:
        maps = start
        for i, stage in list(enumerate(stages))[first:]:
            if stage.pool is None:
                maps = stage.infer(maps)
                continue
            values, logits = shared if i == first else stage.pool.stack(stage.maps(maps))
            pooled = _pick(values, logits + ops.slice(gumbel[i], (0, index), values.shape[1:]))
            maps = stage.finish(ops.reshape(pooled, (-1, *stage.pooled_shape)))
        mean, log_deviation = encoder.distribution(maps)
        return mean, mean + ops.exp(log_deviation) * epsilon[index], maps

    return one_draw


def _over_draws(term: Callable[[Any], tuple[Tensor, ...]], zeros: Any, draws: int) -> Any:
    """The sum of `term` over the draws' numbers."""
    if draws == 1:
        return term(0)
    return ops.fori_loop(0, draws, lambda i, sums: tuple(map(ops.add, sums, term(i))), zeros)


def average_codes(
    encoder: Encoder, images: Tensor, scale: tuple[Tensor, Tensor], draws: int
) -> tuple[Tensor, Tensor]:
    """The mean over `draws` draws of the code's mean, and of the code itself."""
    draw = _drawing(encoder, images, scale, draws)
    zeros = ops.zeros((ops.shape(images)[0], encoder.code.mean_bias.shape[0]), "float32")
    means, codes = _over_draws(lambda i: draw(i)[:2], (zeros, zeros), draws)
    return (means, codes) if draws == 1 else (means / draws, codes / draws)


def each_draw(
    encoder: Encoder, images: Tensor, scale: tuple[Tensor, Tensor], draws: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean of the code's mean, and the codes and top maps of each image's draws in turn."""
    draw, top_shape = _drawing(encoder, images, scale, draws), encoder.stages[-1].pooled_shape
    size, top_size = encoder.code.mean_bias.shape[0], math.prod(top_shape)

    def in_its_place(index: Any) -> tuple[Tensor, Tensor]:
        mean, code, top = draw(index)
        both = ops.concatenate([code, ops.cast(ops.reshape(top, (-1, top_size)), "float32")], 1)
        place = ops.cast(ops.equal(np.arange(draws, dtype="int32")[:, None], index), "float32")
        return mean, both[:, None] * place

    batch = ops.shape(images)[0]
    zeros = tuple(ops.zeros((batch, *s), "float32") for s in [(size,), (draws, size + top_size)])
    means, both = _over_draws(in_its_place, zeros, draws)
    both = ops.reshape(both, (-1, size + top_size))
    return means / draws, both[:, :size], ops.reshape(both[:, size:], (-1, *top_shape))
