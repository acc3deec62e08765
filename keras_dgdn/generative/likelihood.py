"""log p(X) by importance sampling, with the encoder as the proposal."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops
from scipy.special import logsumexp

from keras_dgdn.layers import blocks
from keras_dgdn.layers.gaussian_code import log_normal
from keras_dgdn.layers.replicas import Tensor

MAX_DRAWS = 1_000_000
# How many pixel values one pass takes.
_PASS = 2**18


def log_weights(
    encoder: Any, decoder: Any, log_prior: Callable[[Tensor], Tensor], pixels: Tensor
) -> Tensor:
    """log p(X, s, z) - log q(s, z | X) for one draw for each image."""
    drawn = encoder.draw(pixels)
    decoded = decoder.trace(drawn.code, drawn.switches())
    total = log_prior(drawn.code) - log_normal(drawn.code, drawn.mean, drawn.log_deviation)
    for stage, pooled, log_p in zip(decoder.stages, drawn.pooled, decoded.log_p, strict=True):
        if pooled:
            chosen = blocks.cut(ops.cast(pooled.switches, "float32"), stage.prior.pool, "same")
            total = total + ops.sum(blocks.weighted_total(chosen, log_p), axis=(1, 2, 3))
            total = total - pooled.log_probability
    return total - decoder.cost(pixels, decoded.output)


def estimate(weigh: Callable[[Tensor], Tensor], inputs: np.ndarray, draws: int) -> np.ndarray:
    """For each input, the log of the mean of `draws` weights, whose logs `weigh` gives."""
    size, found = max(1, _PASS // math.prod(inputs.shape[1:])), []
    for start in range(0, len(inputs), group := max(1, size // draws)):
        rows = np.arange(start, min(start + group, len(inputs))).repeat(draws)
        parts = (inputs[rows[i : i + size]] for i in range(0, len(rows), size))
        logs = np.concatenate([ops.convert_to_numpy(weigh(ops.array(part))) for part in parts])
        found.append(logsumexp(logs.astype("float64").reshape(-1, draws), axis=1))
    return np.concatenate(found) - math.log(draws)
