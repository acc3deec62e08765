"""What a computation must know when `tf.distribute` runs it once per device.

JAX shards one global computation, so there these functions change nothing.
"""

from typing import Any

import keras

Tensor = Any


def _context() -> Any:
    """The replica context, or None where there is only one replica."""
    if keras.backend.backend() != "tensorflow":
        return None
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    return context if context and context.num_replicas_in_sync > 1 else None


def count() -> int:
    """The number of replicas that share the batch."""
    context = _context()
    return context.num_replicas_in_sync if context else 1


def average(value: Tensor) -> Tensor:
    """The mean of `value` over the replicas."""
    context = _context()
    return context.all_reduce("MEAN", value) if context else value


def index() -> Tensor | None:
    """Which replica this is, or None where there is only one."""
    context = _context()
    return context.replica_id_in_sync_group if context else None
