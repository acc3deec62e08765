"""The source of every random number that a training step draws."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import replicas
from keras_dgdn.layers.replicas import Tensor


class Generator(keras.random.SeedGenerator):
    """A seed generator that gives each `tf.distribute` replica noise of its own."""

    def next(self, ordered: bool = True) -> Tensor:
        seed, replica = super().next(ordered), replicas.index()
        if replica is None:
            return seed
        return seed + ops.cast(replica, seed.dtype) * ops.convert_to_tensor([7919, 0], seed.dtype)


def uniform(shape: Sequence[Any], generator: Generator) -> Tensor:
    """Float32 numbers in [0, 1)."""
    return keras.random.uniform(shape, dtype="float32", seed=generator)


def normal(shape: Sequence[Any], generator: Generator) -> Tensor:
    """Float32 numbers from N(0, 1)."""
    return keras.random.normal(shape, dtype="float32", seed=generator)


def derive(seed: int | None, index: int) -> int | None:
    """The seed of the `index`-th part of something whose seed is `seed`."""
    return None if seed is None else (seed * 1009 + index * 7907 + 1) % 1_000_000_007
