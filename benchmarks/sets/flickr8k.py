"""Flickr8k's photos and captions, by its official split."""

import collections
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import keras_dgdn as dgdn
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.images import ImageSet

Captioned = tuple[np.ndarray, list[list[str]]]
_CAPTIONS = "Flickr8k.token.txt"


def _pixels(files: Iterable[Path], size: int) -> np.ndarray:
    return np.stack(list(map(Preprocessing((size, size, 3)).read, files)))


def read(folder: Path, split: str, size: int) -> Captioned:
    """Read the images of "train", "dev" or "test", and the captions of each image."""
    captions = collections.defaultdict(list)
    for line in (folder / _CAPTIONS).read_text().splitlines():
        name, text = line.split("\t")
        captions[name.partition("#")[0]].append(text)
    names = (folder / f"Flickr_8k.{split}Images.txt").read_text().split()
    x = _pixels((folder / "images" / name for name in names), size)
    return x, [captions[name] for name in names]


def first_photos(folder: Path, count: int, size: int) -> np.ndarray:
    """Read the photos whose names sort first, from any split."""
    return _pixels(sorted((folder / "images").glob("*.jpg"))[:count], size)


def image_set(folder: Path, backbone: str) -> ImageSet:
    """Read the whole set as `dgdn train` does."""
    with warnings.catch_warnings(action="ignore"):
        return dgdn.read_images(folder / "images", captions=folder / _CAPTIONS, backbone=backbone)


def with_fewer_captions(whole: Captioned, count: int, seed: int, alone: bool) -> Captioned:
    """Keep the captions of `count` images. With `alone`, the other images are left out."""
    x, y = whole
    kept = np.random.default_rng(seed).permutation(len(x)) < count
    if alone:
        return x[kept], [own for own, keep in zip(y, kept, strict=True) if keep]
    return x, [own if keep else [] for own, keep in zip(y, kept, strict=True)]
