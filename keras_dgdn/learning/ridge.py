"""Ridge regression."""

import numpy as np

Linear = tuple[np.ndarray, np.ndarray]  # A kernel and a bias


def solve(gram: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """Solve the penalized normal equations for a matrix of products, which is left as it is."""
    gram = gram.astype("float64")
    gram[np.diag_indices_from(gram)] += penalty + 1e-6 * gram.trace() / len(gram)
    return np.linalg.solve(gram, targets).astype(targets.dtype)


def ridge(
    x: np.ndarray, y: np.ndarray, penalty: float, weights: np.ndarray | None = None
) -> Linear:
    """Give the kernel and the bias of a weighted regression. The bias has no penalty."""
    weights = np.ones(len(x), x.dtype) if weights is None else weights.astype(x.dtype)
    means = [weights @ each / weights.sum() for each in (x, y)]
    x, y = (np.sqrt(weights)[:, None] * (a - mean) for a, mean in zip((x, y), means, strict=True))
    y, wide = y.astype(x.dtype), len(x) < x.shape[1]
    kernel = x.T @ solve(x @ x.T, y, penalty) if wide else solve(x.T @ x, x.T @ y, penalty)
    return kernel, means[1] - means[0] @ kernel
