"""Features for a folder's training images, in instalments, so that labelling need not wait."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from keras_dgdn.choosing.chooser import random_order
from keras_dgdn.choosing.space import Space
from keras_dgdn.data.images import ImageSet
from keras_dgdn.features import sketches
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.learners import approach
from keras_dgdn.learning import density, describing
from keras_dgdn.learning.parts import Parts
from keras_dgdn.tracing import numpy_ops

# The first instalment has so many images, and each then doubles, or adds the second number.
_FIRST, _MOST_ADDED = 128, 1000
# While a backbone loads, so many images get features without one.
_STOPGAP = 256
# Larger folders are chosen from by a random part, and all their labeled images.
MOST_IMAGES = 20_000


class Instalment(NamedTuple):
    """Some of the training images as a space. On a backbone, `heat` maps an image's pixels."""

    rows: np.ndarray
    space: Space
    heat: Callable[[np.ndarray], np.ndarray] | None = None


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


def _sketched(data: ImageSet, instalments: Iterator[np.ndarray]) -> Iterator[Instalment]:
    x, scale, rows, found = data.train.x, data.preprocessing, np.zeros(0, int), []
    for new in instalments:
        batches = np.array_split(new, -(-len(new) // 32))
        found += [sketches.describe(scale.to_unit(x[batch])) for batch in batches]
        rows, parts = np.append(rows, new), [np.vstack(part) for part in zip(*found, strict=True)]
        yield Instalment(rows, Space(Parts.of(parts, sketches.expected(parts))))


def _on_backbone(
    data: ImageSet, given: Any, instalments: Iterator[np.ndarray]
) -> Iterator[Instalment]:
    """The features go into the cache, where `train` then finds them."""
    with approach.naming_the_ways_on():
        backbone = PatchBackbone.of(given, data.image_shape)
    cache, x = open_cache(backbone, data.preprocessing), data.train.x
    rows, found, fitted = np.zeros(0, int), np.zeros(0), None
    for new in instalments:
        rows = np.append(rows, new)
        if fitted is None or len(rows) <= 2 * _MOST_ADDED:
            grouping = data.train.files.subset(rows := np.sort(rows)).grouping()
            fitted, _, found, *_ = describing.fit(cache, x.subset(rows), grouping)
        else:
            more = describing.descriptions(fitted, cache.on_demand(x.subset(new)))
            found = np.vstack([found, more])

        def heat(pixels: np.ndarray, fitted: density.Density = fitted) -> np.ndarray:
            places = fitted.places(numpy_ops, cache.read(pixels[None]))
            return places.log_surprise.reshape(backbone.patch_shape[:2])

        space = Space(Parts.described(found, density.widths(backbone)), found[:, -1])
        yield Instalment(rows, space, heat)


def describe(data: ImageSet, backbone: Any, first: Callable[[], Any]) -> Iterator[Instalment]:
    """Describe ever more of the training images. `first` gives the rows labeled by then."""
    order = random_order(list(data.train.files))
    if backbone is None:
        yield from _sketched(data, _instalments(order, first, MOST_IMAGES))
    else:
        yield from _sketched(data, _instalments(order, first, _STOPGAP))
        yield from _on_backbone(data, backbone, _instalments(order, first, MOST_IMAGES))
