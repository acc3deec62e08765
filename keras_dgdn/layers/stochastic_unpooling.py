"""Stochastic unpooling: equation 2."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import blocks, noise
from keras_dgdn.layers.replicas import Tensor


@keras.saving.register_keras_serializable(package="keras_dgdn")
class StochasticUnpooling2D(keras.layers.Layer):
    """Puts each value at its switch's place in a block of zeros (equation 2).

    Call it as `unpool(pooled, switches)` with the switches of a `StochasticPooling2D`. Without
    switches it draws them from the uniform prior, in training and outside it.

    Args:
        pool_size: The block's size: one integer, or (rows, columns).
        padding: The pooling layer's padding. It matters only where blocks do not tile the output.
        output_size: The output's (height, width) when no switches are given. By default, the
            input's times the pool size.
        seed: Fixes the draws.

    Input shape: `(batch, rows, columns, channels)`.
    Output shape: that of the switches, or `(batch, *output_size, channels)`.

    >>> maps = StochasticUnpooling2D(2)(keras.ops.ones((1, 2, 3, 1)))
    >>> tuple(maps.shape), int(keras.ops.sum(maps))
    ((1, 4, 6, 1), 6)
    """

    def __init__(
        self,
        pool_size: int | Sequence[int] = 2,
        *,
        padding: str = "valid",
        output_size: int | Sequence[int] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.pool_size = blocks.as_pair(pool_size, "pool_size")
        self.padding = blocks.check_padding(padding)
        self.output_size = output_size and blocks.as_pair(output_size, "output_size")
        self.seed = seed
        self.generator = noise.Generator(seed)
        self.input_spec = keras.layers.InputSpec(ndim=4)

    def _size(self, shape: Sequence[Any]) -> Any:
        sides = zip(shape[1:3], self.pool_size, strict=True)
        return self.output_size or tuple(None if n is None else n * p for n, p in sides)

    def compute_output_shape(
        self, inputs_shape: Sequence[Any], switches_shape: Sequence[Any] | None = None
    ) -> tuple[Any, ...]:
        shape = tuple(
            switches_shape or (inputs_shape[0], *self._size(inputs_shape), inputs_shape[3])
        )
        sides = zip(shape[1:3], self.pool_size, strict=False)
        pooled = (*(blocks.pooled_size(n, p, self.padding) for n, p in sides), *shape[3:])
        pairs = zip(pooled, inputs_shape[1:], strict=False)
        if len(shape) != 4 or any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(
                f"Expected switches or an `output_size` that pool by {self.pool_size} with "
                f"padding={self.padding!r} to shape {tuple(inputs_shape)}. Received shape: {shape}"
            )
        return shape

    def _draw(self, inputs: Tensor) -> Tensor:
        size = self._size(ops.shape(inputs))
        weights = blocks.inside(size, self.pool_size, self.padding)
        weights = weights or [1.0] * (self.pool_size[0] * self.pool_size[1])
        reached = blocks.draw(weights, noise.uniform(ops.shape(inputs), self.generator))
        return blocks.join(blocks.one_hot(reached, inputs), self.pool_size, size, self.padding)

    def call(self, inputs: Tensor, switches: Tensor | None = None) -> Tensor:
        self.compute_output_shape(inputs.shape, None if switches is None else tuple(switches.shape))
        if switches is None:
            switches = self._draw(inputs)
        copies = [inputs] * (self.pool_size[0] * self.pool_size[1])
        spread = blocks.join(copies, self.pool_size, ops.shape(switches)[1:3], self.padding)
        return spread * ops.cast(switches, inputs.dtype)

    def get_config(self) -> dict[str, Any]:
        names = ("pool_size", "padding", "output_size", "seed")
        return super().get_config() | {name: getattr(self, name) for name in names}
