"""Whether a model trains in mixed precision when it is not told."""

import math
from collections.abc import Sequence

import keras

from keras_dgdn.models.architectures import Stage

# Below this many multiply-adds an image, a GPU waits on kernel launches and casts only add some.
_LARGE = 200_000_000


def gpu_has_bfloat16() -> bool:
    """Whether the backend sees NVIDIA GPUs, all of compute capability 8 or later."""
    majors: list[float] = []
    if keras.backend.backend() == "jax":
        import jax

        majors = [float(getattr(d, "compute_capability", 0)) for d in jax.devices()]
    elif keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        details = map(
            tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU")
        )
        majors = [each.get("compute_capability", (0,))[0] for each in details]
    return min(majors, default=0) >= 8


def default_policy(stages: Sequence[Stage]) -> str | None:
    """`"mixed_bfloat16"` where it should help, else None for Keras's global policy."""
    work = sum(math.prod((*s.kernel, s.input_shape[2], *s.map_shape)) for s in stages)
    unset = keras.config.dtype_policy().name == "float32"
    return "mixed_bfloat16" if unset and work >= _LARGE and gpu_has_bfloat16() else None
