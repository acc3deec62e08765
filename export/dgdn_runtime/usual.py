"""Telling a blank frame, noise or a wrong exposure from the images that a model was trained on.

A network gives some class for any image, and is often sure of it. So a few plain measures of the
pixels are compared with those of the training images, whatever the network says.
"""

import dataclasses
from typing import Any

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing, Shape

# This is added to each mean squared difference, so that a blank frame has a logarithm too.
FLOOR = 1e-6
# From the brightness and the logarithms of the three differences, to the five measures. They are
# the brightness, the fine and the coarse contrast, and how much contrast grows with distance: from
# one pixel to two, and from one to many. In noise it does not grow.
MIXING = np.array(
    [[4, 0, 0, 0, 0], [0, 0.5, 0, -2, -0.5], [0, 0, 0, 2, 0], [0, 0, 0.5, 0, 0.5]], "float32"
)


def distances(shape: Shape) -> list[tuple[int, int]]:
    """Give the rows and columns between the pixels that are compared: near, less near and far."""
    steps = ([min(step, side - 1) for step in (1, 2, max(3, side // 4))] for side in shape[:2])
    return list(zip(*steps, strict=True))


def measure(unit: Any, ops: Any = np) -> Any:
    """Give five measures for each image, whose pixels run from 0 to 1. `ops` may be Keras's."""
    height, width, _ = shape = tuple(unit.shape[1:])
    found = [ops.mean(unit, axis=(1, 2, 3))]
    for down, right in distances(shape):
        gaps = unit[:, down:, right:] - unit[:, : height - down, : width - right]
        found.append(ops.log(ops.mean(gaps * gaps, axis=(1, 2, 3)) + FLOOR))
    return ops.matmul(ops.stack(found, axis=1), MIXING)


@dataclasses.dataclass(frozen=True)
class UsualPixels:
    """The least and the largest value of each measure, in images like the training images."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "UsualPixels":
        """Read the fields as a file holds them. Raises `KeyError`, `TypeError` or `ValueError`."""
        low, high = (tuple(map(float, fields[name])) for name in ("low", "high"))
        if not len(low) == len(high) == MIXING.shape[1]:
            raise ValueError("the usual pixels have the wrong number of measures")
        return cls(low, high)

    def excess(self, unit: Any, ops: Any = np) -> Any:
        """Say how far each image lies outside the limits. For a usual one that is 0 or less."""
        found, (low, high) = measure(unit, ops), np.array([self.low, self.high], "float32")
        return ops.max(ops.maximum(found - high, -(found - low)), axis=1)

    def outside(self, images: np.ndarray, scale: Preprocessing) -> np.ndarray:
        """Say for each image of raw pixels whether it is unlike the training images."""
        return ~(self.excess(scale.to_unit(images)) <= 0)


def either(novel: np.ndarray | None, unusual: np.ndarray | None) -> np.ndarray | None:
    """Join the two flags that keep an answer from being sure. A model may lack one, or both."""
    if novel is None or unusual is None:
        return unusual if novel is None else novel
    return novel | unusual
