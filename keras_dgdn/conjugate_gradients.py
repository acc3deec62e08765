"""Many linear systems at once, by conjugate gradients."""

from collections.abc import Callable

import numpy as np


def solve(
    multiply: Callable[[np.ndarray], np.ndarray],
    targets: np.ndarray,
    start: np.ndarray,
    tolerance: float,
    steps: int,
    inverse: Callable[[np.ndarray], np.ndarray] = lambda rows: rows,
) -> np.ndarray:
    """Find each row's x for which `multiply(x)`, a positive definite map, gives its target.

    A row is left as it is once its residual is no longer than `tolerance`, so its result does not
    depend on the other rows. A rough `inverse` of the map saves steps, and is that length's metric.
    """

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.sum(a * b, axis=tuple(range(1, a.ndim)), keepdims=True)

    found = start.copy()
    direction = inverse(residual := targets - multiply(found))
    size = dot(residual, direction)
    for _ in range(steps):
        if not (active := size > tolerance**2).any():
            break
        moved = multiply(direction)
        length = np.divide(size, dot(direction, moved), np.zeros_like(size), where=active)
        found += length * direction
        residual = residual - length * moved
        before, size = size, dot(residual, downhill := inverse(residual))
        direction = downhill + np.divide(size, before, 0 * size, where=active) * direction
    return found
