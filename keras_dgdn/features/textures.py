"""Statistics of an image's texture, which do not depend on where things are in it.

They need no training, so they can tell classes apart from very few labels, where a network would
learn those few images by heart.
"""

import numpy as np
import scipy

_LEVELS, _SMALLEST, _LAYOUT_SIDE = 4, 6, 10
_QUANTILES = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
# The eight neighbours of a pixel, in a ring.
_RING = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
_TINY = 1e-3
# How much each group of `statistics` counts. The first changes with the light.
WEIGHTS = (0.6, 1.0, 1.0, 1.0)


def _shifted(planes: np.ndarray, down: int, right: int) -> np.ndarray:
    """For each pixel that is not on the edge, its neighbour in this direction."""
    height, width = planes.shape[1:]
    return planes[:, 1 + down : height - 1 + down, 1 + right : width - 1 + right]


def _flat(planes: np.ndarray) -> np.ndarray:
    return planes.reshape(len(planes), -1)


def _edges(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How strong the edges and spots are, how unevenly they are spread, and their directions."""
    ring, centre = [_shifted(planes, *way) for way in _RING], _shifted(planes, 0, 0)
    slopes = np.stack([_flat(ring[way] - ring[way + 4]) for way in range(4)], axis=1)
    bends = np.stack([_flat(ring[way] + ring[way + 4] - 2 * centre) for way in range(4)], axis=1)
    slope, spot = np.sqrt(np.square(slopes).mean(axis=1)), bends.mean(axis=1)
    strength, evenness, directions = [], [], []
    for response in (slope, np.maximum(spot, 0), np.maximum(-spot, 0)):
        levels = np.log(np.quantile(response, (0.75, 0.9, 0.99), axis=1).T + _TINY)
        strength.append(levels)
        evenness.append(np.diff(levels, axis=1))
    for responses in (slopes, bends):
        energy = np.log(np.sqrt(np.square(responses).mean(axis=2)) + _TINY)
        across, slanted = energy[:, 1] - energy[:, 3], energy[:, 0] - energy[:, 2]
        directions.append(np.stack([across, np.hypot(across, slanted)], axis=1))
    return np.hstack(strength), np.hstack(evenness), np.hstack(directions)


def _tones(images: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """The spread of the brightness, and of how each channel differs from it."""
    tints = list(np.moveaxis(images, 3, 0) - grey) if images.shape[3] > 1 else []
    return np.hstack([np.quantile(_flat(each), _QUANTILES, axis=1).T for each in [grey, *tints]])


def layout(images: np.ndarray) -> list[np.ndarray]:
    """For comparison with `statistics`: how bright each part of each image is."""
    planes = images.mean(axis=3)
    for axis in (1, 2):
        parts = np.array_split(planes, min(_LAYOUT_SIDE, planes.shape[axis]), axis=axis)
        planes = np.stack([part.mean(axis=axis) for part in parts], axis=axis)
    return [_flat(planes)]


def statistics(images: np.ndarray) -> list[np.ndarray]:
    """Several groups of statistics, each with a row for every image. Pixels run from 0 to 1."""
    planes = images.mean(axis=3)
    tones, levels = _tones(images, planes), list[tuple[np.ndarray, ...]]()
    while len(levels) < _LEVELS and min(planes.shape[1:]) >= _SMALLEST:
        levels.append(_edges(planes))
        planes = scipy.ndimage.gaussian_filter(planes, (0, 1, 1))[:, ::2, ::2]
    return [tones, *(np.hstack(group) for group in zip(*levels, strict=True))]
