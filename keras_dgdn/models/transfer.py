"""Starting a model from the general network of another, at any image size, in grey or colour."""

from typing import Any

import numpy as np
from keras import ops


def _for_channels(kernel: Any, channels: int) -> Any:
    """A first kernel for other channels. A grey image gives what it gave before."""
    if kernel.shape[2] == channels:
        return kernel
    return (kernel.sum(axis=2, keepdims=True) / channels).repeat(channels, axis=2)


def _copy_fitting(source: Any, target: Any) -> None:
    """Copy a layer's weights, if both models have the layer and it has the same shapes in both."""
    if source and target:
        weights = source.get_weights()
        if [w.shape for w in weights] == [w.shape for w in target.get_weights()]:
            target.set_weights(weights)


def _copy_first(old: Any, new: Any) -> None:
    """A stage that pools scales each filter to a length of 1, so the statistics must follow."""
    channels = new.kernel.shape[2]
    new.kernel.assign(_for_channels(old.kernel.numpy(), channels))
    if old.norm and new.norm:
        before, now = (ops.convert_to_numpy(stage.filters()) for stage in (old, new))
        squares = [
            np.square(each).sum(axis=(0, 1, 2)) for each in (now, _for_channels(before, channels))
        ]
        factor, least = np.sqrt(squares[0] / (squares[1] + 1e-12)), new.norm.epsilon
        beta, mean, variance = old.norm.get_weights()
        new.norm.set_weights([beta, mean * factor, (variance + least) * factor**2 - least])


def copy_network(source: Any, target: Any) -> None:
    """Give `target` the filters of `source`. What depends on the image's size starts afresh."""
    _copy_first(source.encoder.stages[0], target.encoder.stages[0])
    for old, new in zip(source.encoder.stages[1:], target.encoder.stages[1:], strict=True):
        new.kernel.assign(old.kernel)
        _copy_fitting(old.norm, new.norm)
    _copy_fitting(source.encoder.code, target.encoder.code)
    _copy_fitting(source.decoder.expand, target.decoder.expand)
    for old, new in zip(source.decoder.stages, target.decoder.stages, strict=True):
        _copy_fitting(old, new)
