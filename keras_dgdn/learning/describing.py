"""Fitting the patches' density to some images, and describing each image by it."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dgdn_runtime.storage import replacing
from keras_dgdn.data import bounds
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping, Images, Track, sample, untracked
from keras_dgdn.features import overflow
from keras_dgdn.features.cache import FeatureCache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.learning import one_product, products, turning
from keras_dgdn.learning.density import Density, Mixture, worst_count
from keras_dgdn.learning.one_product import Fitted, Product
from keras_dgdn.targets.roles import GOOD, UNKNOWN
from keras_dgdn.tracing import numpy_ops

# The density is fitted to at most this many images, and fewer if they have more patches than this.
_FITTED_IMAGES, _FITTED_PATCHES = 2000, 1_200_000
# The last result for each backbone is kept, unless it would take more than this share of the cache.
_KEPT_SHARE = 0.05
# This is part of the kept result's key. Raise it when the same images get another density.
_VERSION = b"3"
# Each product that is being fitted takes up to 600 MB.
_MOST_AT_ONCE = 4


class Described(NamedTuple):
    """Some training images, as the density that was fitted to them sees them.

    Attributes:
        density: That density.
        grouping: Which of the images belong together.
        descriptions: A row for each image, from a density that had not seen it.
        fitted: The rows that the density was fitted to, or chosen from.
        judges: The rows whose surprise says how surprising a new image like them will be.
        strays: The rows that were meant to be good, and are too surprising for that.
        products: The number of each image's product.
        turned: For each product, whether it learned from turned copies too.
    """

    density: Density
    grouping: Grouping
    descriptions: np.ndarray
    fitted: np.ndarray
    judges: np.ndarray
    strays: np.ndarray
    products: np.ndarray
    turned: np.ndarray


_ARRAYS = Described._fields[2:]


def descriptions(density: Density, features: Images, track: Track = untracked) -> np.ndarray:
    """Describe each image by its features, of which only a few are in memory at a time."""
    found, rows = np.empty(0), np.arange(len(features))
    each = (
        pair
        for some, batch in one_product.batches(features, rows)
        for pair in zip(some, density.describe(numpy_ops, batch), strict=True)
    )
    for row, description in track(each, "Describing the images", len(rows)):
        found = found if row else np.empty((len(rows), len(description)), "float32")
        found[row] = description
    return found


def _subset(images: Any, rows: np.ndarray) -> Any:
    return (
        images.subset(rows)
        if isinstance(images, Images)
        else Images(images, rows, images.shape[1:])
    )


def _chosen(roles: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows. Those with a label come first, and a half is kept for the good ones."""
    good = sample(
        np.flatnonzero(roles == GOOD), max(most // 2, most - int(np.sum(roles > UNKNOWN)))
    )
    known = np.append(good, sample(np.flatnonzero(roles > UNKNOWN), most - len(good)))
    return np.union1d(known, sample(np.flatnonzero(roles == UNKNOWN), most - len(known)))


def _chooser(backbone: PatchBackbone, summaries: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The products are told apart by the summary of the stage that gives the patches."""
    stage, ends = max(0, len(backbone.widths) - 2), np.cumsum([0, *backbone.widths])
    own = products.chooser(products.centres(summaries[:, ends[stage] : ends[stage + 1]], units))
    found = np.zeros((ends[-1] + 1, own.shape[1]), "float32")
    found[ends[stage] : ends[stage + 1]], found[-1] = own[:-1], own[-1]
    return found


def _side_by_side(
    fit_one: Callable[[Product], Fitted], each: list[Product], track: Track
) -> list[Fitted]:
    """The cores are shared among the products, since only a part of one fit can use several."""
    workers = min(len(each), cores := os.cpu_count() or 1, _MOST_AT_ONCE)
    threads = cores // workers if workers > 1 else None
    with threadpool_limits(threads), ThreadPoolExecutor(workers) as pool:
        done = pool.map(fit_one, each) if workers > 1 else map(fit_one, each)
        return [next(done) for _ in track(each, "Learning what is usual", len(each))]


def _fit(
    cache: FeatureCache,
    images: Any,
    digests: list[bytes],
    grouping: Grouping,
    given: np.ndarray | None,
    track: Track,
) -> Described:
    backbone, count = cache.backbone, len(digests)
    assert isinstance(backbone, PatchBackbone)
    rows, columns, channels = backbone.patch_shape
    roles, worst = np.full(count, GOOD) if given is None else given, worst_count(backbone)
    fitted = _chosen(roles, min(_FITTED_IMAGES, _FITTED_PATCHES // (rows * columns)))
    features = cache.keep(_subset(images, fitted), track, [digests[row] for row in fitted])
    means, summaries = one_product.place_means(features, (rows * columns, channels))
    good, chooser = roles[fitted] == GOOD, np.zeros((summaries.shape[1] + 1, 1), "float32")
    if given is not None:
        chooser = _chooser(backbone, summaries[good], grouping.units[fitted[good]])
        chooser = chooser[:, np.unique(products.numbers(chooser, summaries[good]))]
    numbers = products.numbers(chooser, summaries)
    folds, own, turned = Folds.unlabeled(grouping), [], []
    parts = [np.flatnonzero(numbers == number) for number in range(chooser.shape[1])]
    for part in parts:
        its = fitted[part]
        own.append(Product(features.subset(part), roles[its], folds.subset(its), means, worst))
        if given is not None:
            own[-1].keep_twins_together()
        turned.append(
            given is not None
            and UNKNOWN not in roles
            and turning.add_copies(own[-1], _subset(images, its), cache, track)
        )
    each = _side_by_side(Product.fit_to_all if given is None else Product.fit_to_good, own, track)
    judges = [fitted[part][product.judges] for part, product in zip(parts, own, strict=True)]
    strays = [fitted[part][one.strays] for part, one in zip(parts, each, strict=True)]
    mixture = Mixture.of([one.modes for one in each], chooser, [one.lines for one in each], worst)
    density, found = Density(means, mixture), np.empty((count, each[0].descriptions.shape[1]), "f4")
    for part, one in zip(parts, each, strict=True):
        found[fitted[part]] = one.descriptions
    if len(rest := np.setdiff1d(np.arange(count), fitted)):
        found[rest] = descriptions(
            density, cache.keep(_subset(images, rest), track, [digests[row] for row in rest]), track
        )
    numbers = products.numbers(chooser, found[:, : summaries.shape[1]])
    listed = (np.sort(np.concatenate(some)) for some in (judges, strays))
    return Described(density, grouping, found, fitted, *listed, numbers, np.array(turned))  # type: ignore[call-arg]


def fit(
    cache: FeatureCache,
    images: Any,
    grouping: Grouping | None,
    track: Track = untracked,
    roles: np.ndarray | None = None,
) -> Described:
    """Fit the density to these images and describe them. Without groups, copies stay together.

    With `roles`, it is a density of the good images of each product. Without them no label plays a
    part, so the result that is kept here also serves a run with new labels.
    """
    digests, path = cache.digests(images), cache.path.with_suffix(".npz")
    copies = np.unique(np.array(digests, object), return_inverse=True)[1]
    grouping = grouping or Grouping.none(len(digests))._replace(units=copies)
    if roles is None:
        asked, used = [grouping.units], grouping._replace(fair=np.ones(len(digests), bool))
    else:
        asked, used = [*grouping, roles], grouping
    # A backbone that was tuned on an image's label would flatter any score of that image.
    new = np.array([each not in cache.backbone.network.learned for each in digests])
    grouping = grouping._replace(fair=grouping.fair & new)
    key = hashlib.sha256(
        b"|".join([_VERSION, *digests, *map(np.ndarray.tobytes, asked)])
    ).hexdigest()
    with contextlib.suppress(Exception), path.open("rb") as file, np.load(file) as kept:
        if kept["key"] == key:  # A file that is missing or damaged is made again.
            density = Density(kept["means"], Mixture(*map(kept.__getitem__, Mixture._fields)))
            return Described(density, grouping, *map(kept.__getitem__, _ARRAYS))
    with overflow.into():
        found = _fit(cache, images, digests, used, roles, track)._replace(grouping=grouping)
    arrays = {name: getattr(found, name) for name in _ARRAYS} | found.density.surprise._asdict()
    arrays["means"] = found.density.means
    if sum(each.nbytes for each in arrays.values()) <= _KEPT_SHARE * bounds.limit():
        with contextlib.suppress(OSError), replacing(path) as draft:
            np.savez(draft, key=key, **arrays)
    return found
