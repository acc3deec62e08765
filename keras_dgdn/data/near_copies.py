"""Finding the copies of a picture that were compressed again, resized or mirrored.

Each image gets a short key that mirroring leaves alone, and a tree finds the few whose keys are
nearest. Only those are compared by their pixels, so the time grows about as the number of images.
A pair that is alike as a whole must also be alike in every place, since two parts before one camera
may differ in nothing but a small mark.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.images import Images

# Results are cached under this number. Raise it when they change.
VERSION = 1
# Images are compared at this side, or at half of their own. Smaller ones are left alone.
_SIDE, _LEAST_SIDE, _WAVES = 32, 16, 4
# Keys are compared within this distance, and an image with its nearest few.
_REACH, _NEAREST, _FEW = 0.05, 9, 4
# As shares of the image's contrast and of its fine detail, how much a copy may differ.
_GAP, _FINE_GAP = 0.15, 0.6
# Where many images look alike, a copy must be this many times nearer than the next few. More
# copies than those few must be followed by a gap, where the distance grows by the second factor.
_STANDS_OUT, _GAP_AFTER = 3, 2
# Marks are looked for at this side or less. In any one place a copy may differ by so many times its
# usual difference, or by this share of white, and by this share of the contrast around that place.
_MARK_SIDE, _MARK_GAPS, _FAINTEST_MARK, _MARK_CONTRAST = 128, 4, 0.02, 0.75
_MIRRORINGS = ((), (-2,), (-1,), (-2, -1))


def _shrinking(size: int, side: int) -> np.ndarray:
    eye = Image.fromarray(np.eye(size, dtype="float32"))
    return np.asarray(eye.resize((size, max(1, side)), Image.Resampling.BILINEAR))


def _waves(size: int) -> np.ndarray:
    return np.cos(np.pi * np.arange(_WAVES)[:, None] * (np.arange(size) + 0.5) / size)


class _Thumbnails:
    """Gives some of the images as (n, channels, rows, columns), from 0 to 1."""

    def __init__(
        self, images: Images, scale: Preprocessing, side: int = _SIDE, least_factor: int = 2
    ) -> None:
        self._images, self._scale = images, scale
        self._down, self._across = (
            _shrinking(size, min(side, size // least_factor)) for size in scale.image_shape[:2]
        )
        self.batch = max(1, 2**20 // int(np.prod(scale.image_shape)))

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        planes = np.ascontiguousarray(np.moveaxis(self._scale.to_unit(self._images[rows]), 3, 1))
        return self._down @ planes @ self._across.T


def _keys(small: np.ndarray) -> np.ndarray:
    """The longest waves, as shares of the contrast, without the signs that mirroring changes."""
    grey = small.mean(axis=1)
    grey -= grey.mean(axis=(1, 2), keepdims=True)
    waves = _waves(grey.shape[1]) @ grey @ _waves(grey.shape[2]).T
    waves *= 2 / grey[0].size / (grey.std(axis=(1, 2), keepdims=True) + 1e-6)
    odd = np.add.outer(np.arange(_WAVES) % 2, np.arange(_WAVES) % 2) > 0
    keys = np.where(odd, np.abs(waves), waves).reshape(len(grey), -1)
    keys[:, 0] = small.mean(axis=(1, 2, 3))
    return keys


def _gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each mirroring and each pair, the difference as a share of what a copy may have."""

    def size(maps: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(maps).mean(axis=(1, 2, 3)))

    def fine(maps: np.ndarray) -> np.ndarray:
        return np.diff(np.diff(maps, axis=2), axis=3)

    contrast, detail = first.std(axis=(2, 3)).mean(axis=1) + 1e-9, size(fine(first)) + 1e-9
    gaps = (first - np.flip(second, axes) for axes in _MIRRORINGS)
    shares = (
        np.maximum(size(g) / contrast / _GAP, size(fine(g)) / detail / _FINE_GAP) for g in gaps
    )
    return np.array(list(shares))


def _differ_in_one_place(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one of two images has a mark that compressing or resizing does not explain."""
    from scipy import ndimage

    both = ndimage.gaussian_filter(np.array([first, second]), 0.8, axes=(2, 3), radius=2)
    around = ndimage.morphological_gradient(both, (1, 1, 5, 5)).min(axis=0)
    gap = np.abs(both[0] - both[1])
    noise = max(_MARK_GAPS * np.sqrt(np.square(gap).mean()), _FAINTEST_MARK)
    return bool((gap > noise + _MARK_CONTRAST * around).any())


def distances(first: Images, second: Images, scale: Preprocessing) -> np.ndarray:
    """How different each image of `first` looks from the one in the same row of `second`."""
    one, other = _Thumbnails(first, scale), _Thumbnails(second, scale)
    batches = (slice(start, start + one.batch) for start in range(0, len(first), one.batch))
    return np.concatenate(
        [np.square(one[rows] - other[rows]).mean(axis=(1, 2, 3)) ** 0.5 for rows in batches]
    )


def pairs(images: Images, scale: Preprocessing, older: bool = False) -> Iterator[tuple[int, int]]:
    """The rows of images that are one picture. No two of the images may be exactly equal.

    With `older`, they are the pairs that an earlier release found, which looked for no marks.
    """
    if min(scale.image_shape[:2]) < _LEAST_SIDE or len(images) < 2:
        return
    from scipy.spatial import KDTree

    small = _Thumbnails(images, scale)
    starts = range(0, len(images), small.batch)
    keys = np.concatenate([_keys(small[start : start + small.batch]) for start in starts])
    reach, nearest = _STANDS_OUT * _REACH, _FEW if older else _NEAREST
    apart, near = KDTree(keys).query(keys, nearest + 2, eps=1, distance_upper_bound=reach)
    apart = apart.clip(0, reach)
    after_a_gap = apart[:, 1:] * (apart[:, 1:] >= _GAP_AFTER * apart[:, :-1])
    crowd = np.maximum(apart[:, [_FEW + 1]], after_a_gap.max(axis=1, keepdims=True))
    firsts, places = np.nonzero(_STANDS_OUT * apart[:, :-1] < crowd)
    both = np.unique(np.sort(np.column_stack([firsts, near[firsts, places]]), axis=1), axis=0)
    both = both[both[:, 0] != both[:, 1]]
    large = _Thumbnails(images, scale, _MARK_SIDE, least_factor=1)
    for start in range(0, len(both), small.batch):
        some = both[start : start + small.batch]
        for pair, gaps in zip(some, _gaps(small[some[:, 0]], small[some[:, 1]]).T, strict=True):
            if gaps.min() <= 1:
                first, second = large[pair]
                second = np.flip(second, _MIRRORINGS[gaps.argmin()])
                if older or not _differ_in_one_place(first, second):
                    yield int(pair[0]), int(pair[1])
