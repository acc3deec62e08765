"""The images that a student learns from: their shape, their split, and the teacher's classes."""

import dataclasses
from collections.abc import Callable, Container

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.data import reading, splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet, Split, Track, is_labeled
from keras_dgdn.data.names import key
from keras_dgdn.data.shapes import WINDOW, Resizing
from keras_dgdn.judging.side_by_side import LEAST_IMAGES
from keras_dgdn.options import Options
from keras_dgdn.targets.classes import match_classes
from keras_dgdn.targets.tags import in_model_order

# A student sees this many pixels along each window of its teacher.
_SIDE = 128
# A tenth of the images are held out. In a small set it is more, and in a large one less.
_SHARE, _LARGEST_SHARE, _MOST = 0.1, 0.25, 1000


def _shape(teacher: Shape, size: int | None) -> Shape:
    long = max(teacher[:2])
    factor = (size or min(long, round(_SIDE * max(1, long / WINDOW)))) / long
    return max(1, round(teacher[0] * factor)), max(1, round(teacher[1] * factor)), teacher[2]


def _hold_out(catalogue: Catalogue, seed: int, trained_on: Container[str]) -> None:
    """Unlabeled images will do, since the teacher answers for them."""
    if not catalogue.one("SELECT count(*) FROM images WHERE split = 'val' AND NOT leaked"):
        count = max(1, catalogue.one("SELECT count(*) FROM images WHERE split = 'train'"))
        share = min(max(_SHARE, 1.5 * LEAST_IMAGES / count), _LARGEST_SHARE, _MOST / count)
        splitting.hold_out(catalogue, share, seed, trained_on, alone=True)


def _in_classes(data: ImageSet, catalogue: Catalogue, names: list[str], table: bool) -> ImageSet:
    """The labels as numbers of the teacher's classes. Folders may also be no classes at all."""
    numbers = [UNLABELED] * len(data.class_names)
    if named := table or catalogue.archive or {*map(key, names)} & {*map(key, data.class_names)}:
        matched = match_classes(catalogue, names, range(len(numbers)))
        numbers = [names.index(name) for name in matched.values()]
    elif numbers:
        catalogue.notes.add("labels", "No folder is named as a class, so no image has a label.")
    new = np.array([*numbers, UNLABELED])

    def renumbered(split: Split) -> Split:
        if split.tags is None:
            return split._replace(y=new[split.y])
        tags = np.full((len(split.y), len(names)), UNLABELED, "int8")
        if named:
            tags[split.labeled()] = in_model_order(split.tags[split.labeled()], catalogue, names)
        return split._replace(y=np.where(is_labeled(tags), 0, UNLABELED), tags=tags)

    train, validation, test = (
        split and renumbered(split) for split in (data.train, data.validation, data.test)
    )
    assert train
    test = test if test and len(test.labeled()) else None
    return ImageSet(names, train, validation, test, data.preprocessing)


def read(
    catalogue: Catalogue,
    options: Options,
    table: bool,
    teacher: Metadata,
    trained_on: Container[str],
    track: Track,
    approve: Callable[[Shape], None],
) -> ImageSet:
    """Read the images at the student's size. Their labels may have come from a `table`.

    Those named in `trained_on` are never held out.
    """
    if catalogue.has_captions:
        raise InputError("Expected images with labels or without. Found captions: pass --labels.")
    scale = teacher.preprocessing
    if catalogue.archive:
        Resizing.of(options).require_none("an .npz file")
    else:
        scale = dataclasses.replace(
            scale, image_shape=_shape(scale.image_shape, Resizing.of(options).size)
        )
    data = reading.prepare(
        catalogue,
        like=scale,
        hold_out=lambda: _hold_out(catalogue, options.seed, trained_on),
        unlabeled_validation=True,
        track=track,
        approve=approve,
        resumes_older_run=options.resumes_older_run,
    )
    if len(data.train.y) < 2:
        raise InputError(f"Expected at least two images to train on. Found {len(data.train.y)}.")
    if not teacher.class_names:
        return data
    return _in_classes(data, catalogue, list(teacher.class_names), table)
