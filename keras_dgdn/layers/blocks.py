"""Cutting maps into pooling blocks, and drawing one place in each block.

A map cut into blocks is a list with one tensor per place in the block, in reading order, each
shaped like the pooled map. Work on such a list is elementwise on contiguous memory, which on a
CPU is several times faster than reducing over a short axis.
"""

import functools
import itertools
import numbers
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_dgdn.layers.replicas import Tensor

Pair = tuple[int, int]
# The logit of a place in the padding: far below any real one, yet finite when multiplied by zero.
NEVER = -1e9


def as_pair(value: int | Sequence[int], name: str) -> Pair:
    """Read a size given as one number or as (rows, columns)."""
    pair = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(pair) != 2 or not all(isinstance(n, numbers.Integral) and n > 0 for n in pair):
        raise ValueError(f"Expected `{name}` to be a positive integer or two. Received: {value!r}")
    return int(pair[0]), int(pair[1])


def check_padding(padding: str) -> str:
    """Return `padding` if it is one of the two that Keras's pooling layers know."""
    if padding not in ("valid", "same"):
        raise ValueError(f"Expected `padding` to be 'valid' or 'same'. Received: {padding!r}")
    return padding


def pooled_size(size: Any, pool: int, padding: str) -> Any:
    """The number of blocks along a side of length `size`."""
    if size is None:
        return None
    return (size + pool - 1) // pool if padding == "same" else size // pool


def resize_canvas(maps: Tensor, size: Sequence[Any], padding: str) -> Tensor:
    """Crop or zero-pad `maps` to `size`: evenly for "same", at the far edges for "valid"."""
    now = ops.shape(maps)[1:3]
    static = all(isinstance(n, int) for n in (*now, *size))
    if static and tuple(now) == tuple(size):
        return maps
    larger = max if static else ops.maximum
    even = int(padding == "same")
    grow = [larger(want - have, 0) for want, have in zip(size, now, strict=True)]
    top, left = (larger(have - want, 0) // 2 * even for want, have in zip(size, now, strict=True))
    if not static or any(grow):
        sides = [(n // 2 * even, n - n // 2 * even) for n in grow]
        maps = ops.pad(maps, [(0, 0), *sides, (0, 0)])
    if static and tuple(maps.shape[1:3]) == tuple(size):
        return maps
    return maps[:, top : top + size[0], left : left + size[1]]


def _tile(maps: Tensor, pool: Pair, padding: str) -> tuple[Tensor, Any, Any, Any]:
    """Maps that whole blocks cover, and the pooled map's rows, columns and channels."""
    _, height, width, channels = ops.shape(maps)
    rows, columns = pooled_size(height, pool[0], padding), pooled_size(width, pool[1], padding)
    return (
        resize_canvas(maps, (rows * pool[0], columns * pool[1]), padding),
        rows,
        columns,
        channels,
    )


def stack(maps: Tensor, pool: Pair, padding: str) -> Tensor:
    """`cut` as one (batch, places, blocks) tensor, the form that ONNX Runtime is fastest on."""
    maps, rows, columns, channels = _tile(maps, pool, padding)
    maps = ops.reshape(maps, (-1, rows, pool[0], columns, pool[1], channels))
    maps = ops.transpose(maps, (0, 2, 4, 1, 3, 5))
    return ops.reshape(maps, (-1, pool[0] * pool[1], rows * columns * channels))


def cut(maps: Tensor, pool: Pair, padding: str) -> list[Tensor]:
    """Cut (batch, height, width, channels) maps into the places of their blocks."""
    maps, rows, columns, channels = _tile(maps, pool, padding)
    lines = ops.unstack(ops.reshape(maps, (-1, pool[0], columns * pool[1] * channels)), axis=1)
    return [
        ops.reshape(place, (-1, rows, columns, channels))
        for line in lines
        for place in ops.unstack(ops.reshape(line, (-1, pool[1], channels)), axis=1)
    ]


def join(places: Sequence[Tensor], pool: Pair, size: Sequence[Any], padding: str) -> Tensor:
    """The inverse of `cut`: maps whose height and width are `size`."""
    _, rows, columns, channels = ops.shape(places[0])
    lines = [
        ops.concatenate(places[start : start + pool[1]], axis=3)
        for start in range(0, len(places), pool[1])
    ]
    maps = ops.concatenate(lines, axis=2)
    maps = ops.reshape(maps, (-1, rows * pool[0], columns * pool[1], channels))
    return resize_canvas(maps, size, padding)


def inside(size: Sequence[Any], pool: Pair, padding: str) -> list[Tensor] | None:
    """1 at the places that lie in the map and 0 in its padding. None where nothing is padded."""
    whole = all(isinstance(n, int) and n % p == 0 for n, p in zip(size, pool, strict=True))
    if padding == "valid" or whole:
        return None
    return cut(ops.ones((1, *size, 1), "float32"), pool, padding)


def shift(logits: Sequence[Tensor], inside: Sequence[Tensor] | None) -> list[Tensor]:
    """Logits whose largest in each block is 0, and which rule out the padding."""
    if inside is not None:
        logits = [a + NEVER * (1 - real) for a, real in zip(logits, inside, strict=True)]
    top = ops.stop_gradient(largest(logits))
    return [logit - top for logit in logits]


def normalize(shifted: Sequence[Tensor]) -> list[Tensor]:
    """Log-probabilities from the result of `shift`."""
    normalizer = ops.log(total([ops.exp(logit) for logit in shifted]))
    return [logit - normalizer for logit in shifted]


def draw(weights: Sequence[Tensor], uniform: Tensor) -> list[Tensor]:
    """Draw a place in proportion to `weights` by inverting their running sum.

    Returns, for each place but the last, whether the drawn one is that place or an earlier one.
    One uniform number serves a whole block.
    """
    sums = list(itertools.accumulate(weights))
    point = uniform * sums[-1]
    return [point < running for running in sums[:-1]]


def pick(reached: Sequence[Tensor], places: Sequence[Tensor]) -> Tensor:
    """The value at the place that `draw` chose."""
    value = places[-1]
    for here, place in zip(reached[::-1], places[-2::-1], strict=True):
        value = ops.where(here, place, value)
    return value


def one_hot(reached: Sequence[Tensor], like: Tensor) -> list[Tensor]:
    """1 at the place that `draw` chose and 0 at the others."""
    steps = [ops.zeros_like(like), *(ops.cast(r, like.dtype) for r in reached), ops.ones_like(like)]
    return [after - before for before, after in itertools.pairwise(steps)]


def largest(places: Sequence[Tensor]) -> Tensor:
    """The largest value in each block."""
    return functools.reduce(ops.maximum, places)


def total(places: Sequence[Tensor]) -> Tensor:
    """The sum over each block."""
    return functools.reduce(ops.add, places)


def weighted_total(weights: Sequence[Tensor], places: Sequence[Tensor]) -> Tensor:
    """The sum over each block, with a weight for each place."""
    return total([weight * place for weight, place in zip(weights, places, strict=True)])
