"""The few operations that a backbone and a closed-form model need, in NumPy.

A formula that takes its operations as an argument `ops` is written once and runs in three ways: on
arrays with this module, on tensors with `keras.ops`, and into an ONNX graph with a `GraphOps`.
"""

from typing import Any

import numpy as np
import scipy
from numpy import clip, concatenate, log, matmul, maximum, reshape, sqrt, square, transpose, where

__all__ = [
    "clip",
    "concatenate",
    "log",
    "matmul",
    "maximum",
    "reshape",
    "sqrt",
    "square",
    "transpose",
    "where",
]
# One of those three sets of operations, and a value that it computes with.
Ops = Any
Value = Any
argmax, max, mean, min = np.argmax, np.max, np.mean, np.min
sum, take = np.sum, np.take


def cast(x: np.ndarray, dtype: str) -> np.ndarray:
    """Give the array another type."""
    return x.astype(dtype)


def top_k(x: np.ndarray, k: int) -> tuple[np.ndarray]:
    """Give the `k` largest values along the last axis, as the first item of a tuple."""
    return (-np.sort(-x)[..., :k],)


def softmax(x: np.ndarray, axis: int = -1) -> np.ndarray:
    """Turn logits into probabilities that add up to one along an axis."""
    raised = np.exp(x - x.max(axis, keepdims=True))
    return raised / raised.sum(axis, keepdims=True)


def sigmoid(x: np.ndarray) -> np.ndarray:
    """Turn each logit into a probability of its own."""
    return np.exp(-np.logaddexp(0, -x))


def gelu(x: np.ndarray, approximate: bool) -> np.ndarray:
    """Apply the exact GELU activation. The other two ways take `approximate=False` for it."""
    return x * scipy.special.ndtr(x)


def layer_normalization(x: np.ndarray, gamma: Value, beta: Value, epsilon: float) -> np.ndarray:
    """Give the last axis a mean of `beta` and a deviation of `gamma`."""
    x = x - x.mean(-1, keepdims=True)
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + epsilon) * gamma + beta
