"""From a folder or an `.npz` file, and perhaps a table, to images that `fit` takes."""

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing, Shape
from dgdn_runtime.terminal import printable
from keras_dgdn.data import groups, near_copies, pixels, splitting, survey
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import Files, Images, ImageSet, Split, Track, untracked
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.tables import Columns


def _split(catalogue: Catalogue, name: str, store: Any, reader: Preprocessing) -> Split:
    order = "id" if catalogue.archive else "name"
    query = f"SELECT id, slot, class FROM images WHERE split = ? AND NOT leaked ORDER BY {order}"
    ids, slots, y = np.fromiter(catalogue.db.execute(query, (name,)), ("int32", 3)).T
    captions = None
    if catalogue.has_captions:
        captions = np.fromiter(map(catalogue.captions_of, ids), object, len(ids))
    tags = catalogue.tags_of(ids) if catalogue.multi_label else None
    return Split(Images(store, slots, reader.image_shape), y, Files(catalogue, ids), captions, tags)


def _relate(catalogue: Catalogue, store: Any, scale: Preprocessing) -> None:
    """Find the groups and the copies, join them into units, and mark what leaks."""

    def remembered(purpose: str, ids: np.ndarray, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if catalogue.archive:
            return compute()
        return store.about_images(f"{purpose} {near_copies.VERSION} {vars(scale)}", ids, compute)

    def distances(pairs: np.ndarray) -> np.ndarray:
        first, second = (Images(store, ids, scale.image_shape) for ids in pairs.T)
        return remembered("distances", pairs, lambda: near_copies.distances(first, second, scale))

    groups.find(catalogue, distances)
    query = "SELECT min(id), slot FROM images GROUP BY digest"
    ids, slots = np.fromiter(catalogue.db.execute(query), ("int32", 2)).T
    found = near_copies.pairs(Images(store, slots, scale.image_shape), scale)
    rows = remembered("copies", ids, lambda: np.fromiter(found, ("int32", 2)))
    splitting.form_units(catalogue, ids[rows].tolist() if scale.reader > 1 else ())
    splitting.mark_leaks(catalogue)


def prepare(
    catalogue: Catalogue,
    resizing: Resizing | None = None,
    *,
    like: Preprocessing | None = None,
    validation: float | None = None,
    seed: int = 0,
    hold_out: Callable[[], None] | None = None,
    unlabeled_validation: bool = False,
    track: Track = untracked,
    approve: Callable[[Shape], None] = lambda shape: None,
) -> ImageSet:
    """Decode a catalogue's images, hold some out, and look for problems.

    A `hold_out` function takes the place of the usual split by `validation` and `seed`.
    """
    resizing = resizing or Resizing()
    store, reader = pixels.read_pixels(catalogue, resizing, like, track, approve)
    # Until the split is made, the range of all that may be trained on serves for comparing.
    _relate(catalogue, store, like or pixels.fit_range(catalogue, reader))
    (hold_out or functools.partial(splitting.hold_out, catalogue, validation, seed))()
    splitting.mark_leaks(catalogue)  # Holding out may have set training images aside as unused.
    survey.find_problems(catalogue)
    train, *held = (_split(catalogue, name, store, reader) for name in ("train", "val", "test"))
    if not len(train.y):
        raise InputError(
            f"Expected images to train on in {catalogue.source}. Found only held-out splits."
        )
    val, test = (split if len(split.labeled()) else None for split in held)
    if unlabeled_validation and len(held[0].y):
        val = held[0]
    fitted = like or pixels.fit_range(catalogue, reader)
    if not catalogue.archive:
        store.scale = fitted
    resized = not (like or catalogue.archive)
    shrunk = resized and resizing.loses_detail(pixels.typical_shape(catalogue))
    return ImageSet(catalogue.class_names, train, val, test, fitted, shrunk)


def leaked_names(catalogue: Catalogue, like: Preprocessing, track: Track = untracked) -> set[str]:
    """The held-out images that must not be scored, for a model that reads images `like` this.

    The catalogue gains its findings, and loses its unreadable files.
    """
    if catalogue.one("SELECT count(DISTINCT split) FROM images") < 2:
        return set()
    store, _ = pixels.read_pixels(catalogue, Resizing(), like, track, lambda shape: None)
    _relate(catalogue, store, like)
    survey.report_leaks(catalogue)
    return {name for (name,) in catalogue.db.execute("SELECT name FROM images WHERE leaked")}


def read_images(
    images: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None = None,
    *,
    captions: str | os.PathLike[str] | None = None,
    size: int | None = None,
    backbone: Any = None,
    like: Any = None,
    validation: float | None = None,
    seed: int = 0,
    file_column: str | None = None,
    label_column: str | None = None,
    caption_column: str | None = None,
    group_column: str | None = None,
    multi_label: bool = False,
    exclude: Any = None,
    encoding: str | None = None,
) -> ImageSet:
    """Read images as `dgdn train` does. The result goes straight into `fit`.

    It has `image_shape` and `class_names`, and the splits `train`, `validation` and `test`, each
    with `x`, `y`, `files` and `captions`. A folder's pixels stay in a cache on disk until they are
    indexed. Whatever was skipped or merged is told in one warning.

    Args:
        images: A folder, or an `.npz` file.
        labels: A table of files and labels. Without one, each folder is a class.
        captions: A file of captions, or a folder with a `.txt` file for each image.
        size: The longer side to resize files to. By default, their own up to 64.
        backbone: The backbone that the model will have, if any. Files then keep more detail.
        like: A trained model, whose shape and pixel scale the images then get.
        validation: The share of the labels to hold out. By default a fifth, if there are enough.
        seed: Picks the validation images.
        file_column: The header of the table's file names, if it is not a usual one.
        label_column: Likewise, of its labels.
        caption_column: Likewise, of its captions.
        group_column: Likewise, of groups that must stay on one side of the split.
        multi_label: Whether an image may have several labels. A split's `labels` is then a matrix.
        exclude: A pattern such as "*.png", or a list of them, for files to leave out.
        encoding: The code page of a table that is not Unicode, such as "cp1251".
    """
    headers = file_column, label_column, group_column, caption_column
    columns = Columns(*headers, encoding, multi_label)
    table, texts = (None if path is None else Path(path) for path in (labels, captions))
    catalogue = Catalogue(Path(images), table, columns, texts, exclude)
    scale = None if like is None else like.pixel_scale.get()
    resizing = Resizing(size, backbone=backbone is not None)
    data = prepare(catalogue, resizing, like=scale, validation=validation, seed=seed)
    if lines := catalogue.notes.lines(10) + catalogue.problems.lines(10):
        warnings.warn("\n".join(map(printable, lines)), stacklevel=2)
    return data
