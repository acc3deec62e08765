"""Where in an image the encoder found a class, as in a class activation map (Zhou et al., 2016).

The head and the code's mean are linear, and so is the last stage once its active units are known.
A decision value is therefore a sum over the map below that stage. The switches then say from which
place of its block each value of that map came.
"""

import numpy as np
from keras import ops

from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.architectures import Stage
from keras_dgdn.models.encoder import Encoder

# Being active, and being a block's largest, come in gradually over this distance. ONNX Runtime
# rounds differently from Keras, and would fall on the other side of a sharp step.
_RAMP = 0.1


def has_heat(encoder: Encoder) -> bool:
    """Whether the code is linear in the top map, and a map of several places lies below that."""
    lower = encoder.layout[:-1]
    return bool(encoder.code.units and lower) and max(lower[-1].map_shape[:2]) > 1


def _spreading(lower: list[Stage], axis: int) -> np.ndarray:
    """The matrix from the places of these stages' last map to even ones that cover the image."""
    first, step, size = 0.5, 1, lower[-1].map_shape[axis]
    for stage in lower:
        pool = 1 if stage is lower[-1] else stage.pool
        first += step * ((stage.kernel[axis] - 1) * (stage.padding == "valid") + pool - 1) / 2
        step *= pool
    even = (np.arange(size) + 0.5) * lower[0].input_shape[axis] / size
    centres = first + step * np.arange(size)
    return np.stack([np.interp(even, centres, row) for row in np.eye(size)]).astype("float32")


def _repeated(pooled: Tensor, stage: Stage) -> Tensor:
    """Each pooled value at every place of its block."""
    for axis in (0, 1):
        size = stage.map_shape[axis]
        blocks = (np.arange(size) + -size % stage.pool // 2) // stage.pool
        pooled = ops.take(pooled, blocks.astype("int32"), axis=axis + 1)
    return pooled


def class_heat(
    encoder: Encoder, maps: Tensor, scale: tuple[Tensor, Tensor], code: Tensor
) -> Tensor:
    """(n, rows, columns): what each place adds to the product of the code's mean and `code`."""
    *lower, last = encoder.layout
    unpooled, below, top = (ops.cast(each, "float32") for each in encoder.upper_maps(maps, *scale))
    weights = ops.matmul(code, ops.transpose(encoder.code.mean_kernel))
    places = (1, 1) if encoder.averaged else last.output_shape[:2]
    weights = ops.reshape(weights, (-1, *places, last.output_shape[2]))
    added = below * encoder.stages[-1].transposed(weights * ops.clip(ops.abs(top) / _RAMP, 0, 1))
    if lower[-1].pool > 1:
        switches = ops.clip(1 + (unpooled - _repeated(below, lower[-1])) / _RAMP, 0, 1)
        added = _repeated(added, lower[-1]) * switches
    heat = ops.matmul(ops.mean(added, axis=3), _spreading(lower, 1))
    return ops.matmul(_spreading(lower, 0).T, heat)
