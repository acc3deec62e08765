"""Whether an inspection needs twice the usual resolution, which takes five times as long.

It does where the part fills little of the image, as a screw on a plain ground does. The backbone
then has too few patches on the part. Where the part fills the image, finer patches gained nothing.
"""

import numpy as np
from scipy import ndimage, spatial

from keras_dgdn.data import reading
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet, Track, sample
from keras_dgdn.data.shapes import WINDOW
from keras_dgdn.options import MAX_SIDE, Options

# Files have more to show if their sides are at least so many times the usual shape's.
_LARGER = 1.5
# A part is small below this share of the image. It takes this share of such images to decide, so
# that one product among several can.
_SMALL, _ENOUGH, _LOOKED_AT = 0.4, 0.1, 100
# The ground is plain if nearly all of the rim is this close to one tone, on a scale of 0 to 1.
_PLAIN, _NEARLY_ALL = 0.12, 0.9
# A piece with less than this share of the image is a speck on a plain surface, and no part.
_SPECK = 0.02


def part_share(image: np.ndarray) -> float:
    """Say how much of an image the part fills. That is all of it, unless the ground is plain."""
    smooth = ndimage.uniform_filter(image, (5, 5, 1))
    rim = np.concatenate([smooth[0], smooth[-1], smooth[:, 0], smooth[:, -1]])
    on_rim, found = (
        np.abs(x - np.median(rim, axis=0)).max(axis=-1) > _PLAIN for x in (rim, smooth)
    )
    pieces = ndimage.label(found)[0]
    large = set(np.flatnonzero(np.bincount(pieces.ravel()) >= _SPECK * pieces.size)) - {0}
    # A piece that reaches the rim may be a shadow, so there has to be another.
    if 1 - on_rim.mean() < _NEARLY_ALL or large <= {
        *pieces[[0, -1]].flat,
        *pieces[:, [0, -1]].flat,
    }:
        return 1.0
    hulls = (spatial.ConvexHull(np.argwhere(pieces == each), qhull_options="QJ") for each in large)
    return min(1.0, sum(hull.volume for hull in hulls) / pieces.size)


def chosen(
    catalogue: Catalogue, data: ImageSet, good: np.ndarray, options: Options, track: Track
) -> ImageSet:
    """Give the data as it is, or read again at twice its shape. `good` has training rows."""
    (height, width, channels), scale = data.image_shape, data.preprocessing
    fixed = options.size or options.start_from or options.resumes_older_run or catalogue.archive
    if fixed or not (options.solved and len(good) and WINDOW <= max(height, width) <= MAX_SIDE / 2):
        return data

    def is_small(row: int) -> bool:
        has_more = data.train.files.pixels(row) >= _LARGER**2 * height * width
        return has_more and part_share(scale.to_unit(data.train.x[row])) < _SMALL

    if np.mean([is_small(row) for row in sample(good, _LOOKED_AT)]) < _ENOUGH:
        return data
    catalogue.notes.add(
        "size",
        "The parts fill little of their images, so those are read at twice the usual size. For a "
        f"model that is five times as fast and misses more, pass --size {max(height, width)}.",
    )
    return reading.again(catalogue, data, (2 * height, 2 * width, channels), track)
