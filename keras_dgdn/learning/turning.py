"""Turned copies of a few good images, for parts that lie at any angle."""

from typing import Any

import numpy as np

from keras_dgdn.data.images import Track, sample
from keras_dgdn.features.cache import FeatureCache
from keras_dgdn.learning.one_product import ROUGH, Product

# More images than this show the angles by themselves, and copies then gained nothing.
_FEW_IMAGES, _TRIED, _MOST_COPIES = 64, 12, 96
# A turn is harmless if it raises the images' surprise by at most so many standard deviations.
_HARMLESS = 1.0


def add_copies(product: Product, images: Any, cache: FeatureCache, track: Track) -> bool:
    """Give a product turned copies of its `images`, and say so, if the angle does not matter.

    It does not matter if a turned image is about as surprising as the same image unturned. Where
    all the good parts face one way, a turned one stays a fault.
    """
    good = np.flatnonzero(product.good)
    if not 2 < len(good) <= _FEW_IMAGES:
        return False
    turns = (1, 2, 3) if images.shape[1] == images.shape[2] else (2,)

    def turned(rows: np.ndarray, quarters: Any) -> Any:
        copies = [np.rot90(images[row], each) for row, each in zip(rows, quarters, strict=True)]
        return cache.keep(np.array(copies), track)

    tried, before, after = sample(good, _TRIED), [], []
    copies = turned(tried, np.resize(turns, len(tried)))
    for fitted, rows in product.in_turn(product.good, ROUGH):
        if len(own := np.flatnonzero(np.isin(tried, rows))):
            before.append(product.judge(fitted, product.features, tried[own]).surprise)
            after.append(product.judge(fitted, copies, own).surprise)
    plain, changed = np.concatenate(before), np.concatenate(after)
    if np.mean(changed - plain) > _HARMLESS * plain.std(ddof=1):
        return False
    chosen = sample(np.arange(len(good) * len(turns)), _MOST_COPIES)
    owners = good[chosen // len(turns)]
    product.add_copies(turned(owners, np.take(turns, chosen % len(turns))), owners)
    return True
