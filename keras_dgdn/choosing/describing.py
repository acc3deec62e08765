"""Features for a folder's training images, in instalments, so that labelling need not wait."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.choosing.space import Space
from keras_dgdn.data.images import ImageSet
from keras_dgdn.features import sketches
from keras_dgdn.learning import linear
from keras_dgdn.using import opening

# The first instalment has so many images, and each then doubles, or adds the second number.
_FIRST, _MOST_ADDED = 128, 1000
# While a backbone loads, so many images get features without one.
_STOPGAP = 256
# Larger folders are chosen from by a random part, and all their labeled images.
MOST_IMAGES = 20_000
_HEAT_SIDE = 16


class Described(NamedTuple):
    """Some of the training images as a space, and a function from one's pixels to its heat."""

    rows: np.ndarray
    space: Space
    heat: Callable[[np.ndarray], np.ndarray]
    on_backbone: bool = False


def lot(name: str) -> bytes:
    """Sorts images into a random order, which stays the same when others are added."""
    return hashlib.sha256(name.encode(errors="replace")).digest()


def _instalments(order: np.ndarray, first: Callable[[], Any], most: int) -> Iterator[np.ndarray]:
    """New rows each time. Those that `first` gives at that moment come before their turn."""
    done = np.zeros(len(order), bool)
    while True:
        size = min(max(_FIRST, done.sum()), _MOST_ADDED, max(0, most - done.sum()))
        wanted = np.array(first(), int)
        new = np.union1d(wanted[~done[wanted]], order[~done[order]][:size])
        if not len(new):
            return
        done[new] = True
        yield new


def _coarse(unit: np.ndarray) -> np.ndarray:
    grey = Image.fromarray(unit.mean(axis=2))
    return np.asarray(grey.resize((_HEAT_SIDE, _HEAT_SIDE), Image.Resampling.BOX))


def _differences(some: np.ndarray, scale: Preprocessing) -> Callable[[np.ndarray], np.ndarray]:
    """Without a backbone, heat is how far a place is from what these images have there."""

    def contrast(pixels: np.ndarray) -> np.ndarray:
        return (coarse := _coarse(scale.to_unit(pixels))) - np.median(coarse)

    usual = np.stack(list(map(contrast, some)))
    return lambda pixels: np.abs(contrast(pixels) - usual.mean(0)) / (usual.std(0) + 0.01)


def _sketched(data: ImageSet, instalments: Iterator[np.ndarray]) -> Iterator[Described]:
    x, scale, rows, found = data.train.x, data.preprocessing, np.zeros(0, int), []
    heat = _differences(x[:: max(1, len(x) // 50)], scale)
    for new in instalments:
        batches = np.array_split(new, -(-len(new) // 32))
        found += [sketches.describe(scale.to_unit(x[batch])) for batch in batches]
        rows, parts = np.append(rows, new), [np.vstack(part) for part in zip(*found, strict=True)]
        yield Described(rows, Space(parts, sketches.expected(parts)), heat)


def _on_backbone(
    data: ImageSet, backbone: Any, instalments: Iterator[np.ndarray]
) -> Iterator[Described]:
    """The features go into the cache, where `train` then finds them."""
    opening.start_keras()
    from keras import ops

    from keras_dgdn.models.image_vae import ImageVAE

    patches: Any = None
    x, rows, found = data.train.x, np.zeros(0, int), np.zeros(0)
    for new in instalments:
        rows = np.append(rows, new)
        if patches is None or len(rows) <= 2 * _MOST_ADDED:
            # Each Gaussian has a model of its own, so that the last one's heat stays right.
            patches = ImageVAE(data.image_shape, backbone=backbone, seed=0).modelled
            patches.adopt(dataclasses.replace(data, shrunk_for_scratch=False))
            backbone, found = patches.backbone, patches.training_inputs(x.subset(rows))
        else:
            batches = np.array_split(new, -(-len(new) // 64))
            found = np.vstack([found, *(patches.inputs(x[each], keep=True) for each in batches)])

        def heat(pixels: np.ndarray, patches: Any = patches) -> np.ndarray:
            places = patches.places(ops.convert_to_tensor(patches.for_answers(pixels[None])))
            return ops.convert_to_numpy(patches.density.as_map(places.log_surprise))[0]

        parts = np.split(found, np.cumsum(patches.widths)[:-1], axis=1)
        space = Space(parts, linear.expected_weights(patches.widths).tolist(), found[:, -1])
        yield Described(rows, space, heat, True)


def describe(data: ImageSet, backbone: Any, first: Callable[[], Any]) -> Iterator[Described]:
    """Ever more of the training images. `first` gives the rows that have a label by then."""
    order = np.argsort([lot(name).hex() for name in data.train.files])
    if backbone is None:
        yield from _sketched(data, _instalments(order, first, MOST_IMAGES))
    else:
        yield from _sketched(data, _instalments(order, first, _STOPGAP))
        yield from _on_backbone(data, backbone, _instalments(order, first, MOST_IMAGES))
