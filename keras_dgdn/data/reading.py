"""From a folder or an `.npz` file, and perhaps a table, to images that `fit` takes."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing, Shape
from dgdn_runtime.terminal import printable
from keras_dgdn.data import groups, near_copies, pixels, region, splitting, survey
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import FAIR, Files, Images, ImageSet, Split, Track, untracked
from keras_dgdn.data.several import source_of
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.source import AnyPaths
from keras_dgdn.options import READING, Options, takes


def _split(catalogue: Catalogue, name: str, store: Any, reader: Preprocessing) -> Split:
    order = "id" if catalogue.archive else "name"
    usable = f"split = 'train' OR (NOT leaked AND {FAIR})"
    query = f"SELECT id, slot, class FROM images WHERE split = ? AND ({usable}) ORDER BY {order}"
    ids, slots, y = np.fromiter(catalogue.db.execute(query, (name,)), ("int32", 3)).T
    captions = None
    if catalogue.has_captions:
        captions = np.fromiter(map(catalogue.captions_of, ids), object, len(ids))
    tags = catalogue.tags_of(ids) if catalogue.multi_label else None
    return Split(Images(store, slots, reader.image_shape), y, Files(catalogue, ids), captions, tags)


def _relate(catalogue: Catalogue, store: Any, scale: Preprocessing, older: bool = False) -> None:
    """Find the groups and the copies, and join them into units."""

    def remembered(purpose: str, ids: np.ndarray, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if catalogue.archive:
            return compute()
        return store.about_images(f"{purpose} {near_copies.VERSION} {vars(scale)}", ids, compute)

    def distances(pairs: np.ndarray) -> np.ndarray:
        first, second = (Images(store, ids, scale.image_shape) for ids in pairs.T)
        return remembered("distances", pairs, lambda: near_copies.distances(first, second, scale))

    groups.of_patients(catalogue)
    if not older:
        groups.of_photos(catalogue, distances)
    query = "SELECT min(id), slot FROM images GROUP BY digest"
    ids, slots = np.fromiter(catalogue.db.execute(query), ("int32", 2)).T
    found = near_copies.pairs(Images(store, slots, scale.image_shape), scale, older)
    rows = remembered(f"copies {older}", ids, lambda: np.fromiter(found, ("int32", 2)))
    splitting.form_units(catalogue, ids[rows].tolist() if scale.reader > 1 else ())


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
    resumes_older_run: bool = False,
) -> ImageSet:
    """Decode a catalogue's images, hold some out, and look for problems.

    A `hold_out` function takes the place of the usual split by `validation` and `seed`. A run that
    an earlier release began must keep its split, so it groups no bursts or versions.
    """
    resizing = resizing or Resizing()
    places = region.read(resizing.region, like)
    store, reader = pixels.read_pixels(catalogue, resizing, like, track, approve)
    places = places and region.fitting(places, pixels.typical_shape(catalogue), resizing.region)
    # Until the split is made, the range of all that may be trained on serves for comparing.
    _relate(catalogue, store, like or pixels.fit_range(catalogue, reader), resumes_older_run)
    hold_out = hold_out or functools.partial(splitting.hold_out, catalogue, validation, seed)
    if resumes_older_run:
        hold_out()
    else:
        splitting.mark_leaks(catalogue)  # A validation split that leaks whole is replaced.
        hold_out()
        splitting.mark_leaks(catalogue)  # Training images may have been set aside as unused.
    survey.find_problems(catalogue)
    fitted = like or dataclasses.replace(pixels.fit_range(catalogue, reader), region=places)
    if catalogue.archive:
        store = fitted.masked(store)
    else:
        store.scale = fitted
    train, *held = (_split(catalogue, name, store, reader) for name in ("train", "val", "test"))
    if not len(train.y):
        raise InputError(
            f"Expected images to train on in {catalogue.source}. Found only held-out splits."
        )
    val, test = (split if len(split.labeled()) else None for split in held)
    if unlabeled_validation and len(held[0].y):
        val = held[0]
    resized = not (like or catalogue.archive)
    shrunk = resized and resizing.loses_detail(pixels.typical_shape(catalogue))
    return ImageSet(catalogue.class_names, train, val, test, fitted, shrunk)


def again(catalogue: Catalogue, data: ImageSet, shape: Shape, track: Track) -> ImageSet:
    """Decode a folder's images at another shape, in the same splits. `data` is then of no use."""
    reader = dataclasses.replace(data.preprocessing, image_shape=shape, region="")
    store, _ = pixels.read_pixels(catalogue, Resizing(), reader, track, lambda shape: None)
    places = data.preprocessing.region
    store.scale = scale = dataclasses.replace(pixels.fit_range(catalogue, reader), region=places)
    train, validation, test = (
        split and split._replace(x=split.x.from_store(store, shape))
        for split in (data.train, data.validation, data.test)
    )
    assert train
    return ImageSet(data.class_names, train, validation, test, scale)


def leaked(
    catalogue: Catalogue,
    like: Preprocessing,
    track: Track = untracked,
    learned: Container[str] = (),
) -> set[int]:
    """Give the ids of the images that must not be scored, with files read `like` this.

    They are related to an image of an earlier split, or to one that is named in `learned`. The
    catalogue loses its unreadable files.
    """
    store, _ = pixels.read_pixels(catalogue, Resizing(), like, track, lambda shape: None)
    _relate(catalogue, store, like)
    splitting.mark_leaks(catalogue)
    catalogue.db.create_function("learned", 1, learned.__contains__)
    taught = "unit IN (SELECT unit FROM images WHERE learned(name))"
    query = f"SELECT id FROM images WHERE leaked OR {taught}"
    return {image for (image,) in catalogue.db.execute(query)}


@takes(*READING)
def read_images(
    images: AnyPaths, labels: AnyPaths | None = None, *, like: Any = None, options: Options
) -> ImageSet:
    """Read images as `dgdn train` does. The result goes straight into `fit`.

    It has `image_shape` and `class_names`, and the splits `train`, `validation` and `test`, each
    with `x`, `y`, `files` and `captions`. A folder's pixels stay in a cache on disk until they are
    indexed. Whatever was skipped or merged is told in one warning.

    Args:
        images: A folder, a list of folders, or an `.npz` file.
        labels: A table of files and labels, or a list with one for each folder that has a table.
            Without one, each folder is a class.
        backbone: The backbone that the model will have, if any. Files then keep more detail.
        like: A trained model, whose shape and pixel scale the images then get.
    """
    catalogue = source_of(images, labels, options).catalogue()
    scale, split = (
        None if like is None else like.pixel_scale.get(),
        options.given("validation", "seed"),
    )
    split |= {"validation": 0} if catalogue.target else {}  # Such a model cross-validates.
    data = prepare(catalogue, Resizing.of(options), like=scale, **split)
    if lines := catalogue.notes.lines(10) + catalogue.problems.lines(10):
        warnings.warn("\n".join(map(printable, lines)), stacklevel=2)
    return data
