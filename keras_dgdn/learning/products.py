"""Telling apart the products among some good images, by a backbone's summaries of them."""

import numpy as np
from scipy.sparse import csgraph

from keras_dgdn.tracing import numpy_ops
from keras_dgdn.tracing.numpy_ops import Ops, Value

# Two images are linked if they are at most so many times as far apart as each is from its fifth
# nearest image of another group. A part that turns or a light that changes then stays one product,
# since its images form a chain, and an odd image links nothing.
_SLACK, _NEIGHBOUR = 1.5, 5
# A product has at least so many images, and this share of the largest product's. A smaller cluster
# may well be a fault that repeats, such as an empty belt.
_LEAST_IMAGES, _LEAST_SHARE, MOST = 8, 0.08, 16


def centres(summaries: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Give the mean summary of each product, the commonest first. `units` has the groups."""
    x = (summaries - summaries.mean(axis=0)).astype(float)
    lengths, found = np.square(x).sum(axis=1), []
    gaps = np.sqrt((lengths[:, None] + lengths - 2 * x @ x.T).clip(0))
    if len(np.unique(units)) > _NEIGHBOUR:
        reach = np.sort(np.where(units[:, None] == units, np.inf, gaps))[:, _NEIGHBOUR - 1]
        linked = gaps <= _SLACK * np.minimum(reach, reach[:, None])
        sizes = np.bincount(numbers := csgraph.connected_components(linked)[1])
        least = max(_LEAST_IMAGES, _LEAST_SHARE * sizes.max())
        largest = np.argsort(-sizes, kind="stable")[:MOST]
        found = [
            summaries[numbers == each].mean(axis=0) for each in largest[sizes[largest] >= least]
        ]
    return np.array(found if len(found) > 1 else [summaries.mean(axis=0)])


def chooser(found: np.ndarray) -> np.ndarray:
    """Give the matrix whose product with a summary and a 1 is largest for the nearest centre."""
    gaps = found - (middle := found.mean(axis=0))
    return np.vstack([gaps.T, -gaps @ middle - np.square(gaps).sum(axis=1) / 2], dtype="float32")


def numbers(matrix: np.ndarray, summaries: Value, ops: Ops = numpy_ops) -> Value:
    """Give the number of each image's product, by the matrix that `chooser` gave."""
    return ops.argmax(ops.matmul(summaries, matrix[:-1]) + matrix[-1], axis=1)
