"""The images that a student learns from: their shape, their split, and the teacher's classes."""

import dataclasses
import itertools
from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.data import reading, splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import FAIR, UNLABELED, ImageSet, Split, Track, is_labeled
from keras_dgdn.data.names import key
from keras_dgdn.data.shapes import WINDOW, Resizing
from keras_dgdn.judging import normal_scores, reserving
from keras_dgdn.judging.promises import Promises, least_images
from keras_dgdn.judging.side_by_side import LEAST_IMAGES
from keras_dgdn.options import Options
from keras_dgdn.targets.classes import match_classes
from keras_dgdn.targets.tags import in_model_order

# A student sees this many pixels along each window of its teacher.
_SIDE = 128
# A tenth of the images are held out. In a small set it is more, and in a large one less.
_SHARE, _LARGEST_SHARE, _MOST = 0.1, 0.25, 1000


class Taught(NamedTuple):
    """The images that a teacher learned from, and those of them that may not set a threshold."""

    learned: Container[str]
    barred: Container[str]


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


def as_verdicts(y: np.ndarray, class_names: list[str], teacher: Metadata) -> np.ndarray:
    """Give 0 for a label that a model of normal images takes as normal, 1 for another, or -1."""
    try:
        normal = normal_scores.normal_class(teacher.normal_class, class_names)
    except InputError:
        normal = None
    return np.where((y != UNLABELED) & (normal is not None), y != normal, UNLABELED)


def for_false_alarms(truth: np.ndarray, units: np.ndarray, needed: int) -> np.ndarray:
    """Say which images count as normal for a promise that takes so many groups.

    Unlabeled images may have flaws. Those would raise the threshold, so they come second.
    """
    return truth == 0 if len(np.unique(units[truth == 0])) >= needed else truth != 1


class _Classes:
    """Turns a catalogue's labels into the teacher's. Folders may also be no classes at all."""

    def __init__(self, catalogue: Catalogue, names: list[str], table: bool) -> None:
        self._catalogue, self._names, own = catalogue, names, catalogue.class_names
        numbers = [UNLABELED] * len(own)
        self._named = bool(table or catalogue.archive or {*map(key, names)} & {*map(key, own)})
        if self._named:
            matched = match_classes(catalogue, names, range(len(numbers)))
            numbers = [names.index(name) for name in matched.values()]
        elif numbers:
            catalogue.notes.add("labels", "No folder is named as a class, so no image has a label.")
        self._new = np.array([*numbers, UNLABELED])

    def labels(self, y: np.ndarray, tags: np.ndarray | None) -> np.ndarray:
        if tags is None:
            return self._new[y]
        found = np.full((len(y), len(self._names)), UNLABELED, "int8")
        if self._named:
            rows = y != UNLABELED
            found[rows] = in_model_order(tags[rows], self._catalogue, self._names)
        return found

    def renumbered(self, split: Split) -> Split:
        found = self.labels(split.y, split.tags)
        if split.tags is None:
            return split._replace(y=found)
        return split._replace(y=np.where(is_labeled(found), 0, UNLABELED), tags=found)


def _reserve(
    catalogue: Catalogue,
    options: Options,
    teacher: Metadata,
    classes: _Classes | None,
    barred: Container[str],
    more: bool,
) -> set[str]:
    """Hold out what the thresholds need too, and name the images that are only spare.

    Labels that the teacher has learned will do, since the student never sees their images.
    """
    query = f"""SELECT id, name, class, unit, split = 'val', {FAIR} FROM images
        WHERE split IN ('train', 'val') AND NOT leaked"""
    if not (rows := catalogue.db.execute(query).fetchall()):
        return set()
    ids, names, numbers, groups, *marks = zip(*rows, strict=True)
    y, (held, fair), promises = np.array(numbers), np.array(marks, bool), Promises.of(options)
    lots = np.array([splitting.lot(options.seed, group) for group in groups], object)
    units, usual = np.unique(lots, return_inverse=True)[1], np.ones(len(y), bool)
    if classes:
        y = classes.labels(y, catalogue.tags_of(ids) if catalogue.multi_label else None)
        y[~fair | [name in barred for name in names]] = UNLABELED
    else:
        promises.require_no_classes()
        truth = as_verdicts(y, catalogue.class_names, teacher)
        # As many labeled groups again are to be left for training.
        usual = for_false_alarms(truth, units, 2 * least_images(promises.false_alarms or 1))
        y = np.full(len(y), UNLABELED)
    found = reserving.reserve(promises, teacher.class_names, y, units, held, usual, more)
    moved = np.array(ids)[found.fair | found.spare, None].tolist()
    catalogue.db.executemany("UPDATE images SET split = 'val' WHERE id = ?", moved)
    return set(itertools.compress(names, found.spare))


def read(
    catalogue: Catalogue,
    options: Options,
    table: bool,
    teacher: Metadata,
    taught: Taught,
    track: Track,
    approve: Callable[[Shape], None],
) -> tuple[ImageSet, set[str]]:
    """Read the images at the student's size. Their labels may have come from a `table`.

    Those that `taught` names are held out only for the student's thresholds. The second result
    names the validation images that were picked for their class, and so are no fair sample.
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
    classes: _Classes | None = None
    spare: set[str] = set()

    def hold_out() -> None:
        nonlocal classes, spare
        if teacher.class_names:
            classes = _Classes(catalogue, list(teacher.class_names), table)
        query = "SELECT count(*) FROM images WHERE split = 'val' AND NOT leaked AND class >= 0"
        has_its_own = bool(catalogue.one(query))
        _hold_out(catalogue, options.seed, taught.learned)
        if not options.resumes_older_run:
            spare = _reserve(catalogue, options, teacher, classes, taught.barred, not has_its_own)

    data = reading.prepare(
        catalogue,
        like=scale,
        hold_out=hold_out,
        unlabeled_validation=True,
        track=track,
        approve=approve,
        resumes_older_run=options.resumes_older_run,
    )
    if len(data.train.y) < 2:
        raise InputError(f"Expected at least two images to train on. Found {len(data.train.y)}.")
    if not classes:
        return data, spare
    validation, test = (each and classes.renumbered(each) for each in (data.validation, data.test))
    test = test if test and len(test.labeled()) else None
    names, train = list(teacher.class_names), classes.renumbered(data.train)
    return ImageSet(names, train, validation, test, data.preprocessing), spare
