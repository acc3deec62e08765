"""Choosing a shape and a scale for a catalogue's images, and decoding them."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing, Shape
from keras_dgdn.data import cache
from keras_dgdn.data.catalogue import Catalogue

# Larger images are scaled down until their longer side is this, unless a size is given.
DEFAULT_SIDE = 64
MAX_SIDE = 2048

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]


def _record(
    catalogue: Catalogue,
    read: Callable[[Any], Iterator[cache.Entry]],
    columns: str,
    description: str,
    track: Track,
) -> None:
    """Put each file's facts in `columns`. An unreadable file is named and leaves the catalogue."""
    db, total = catalogue.db, catalogue.one("SELECT count(*) FROM images")
    marks, error = ", ?" * len(columns.split(",")), None
    update = f"UPDATE images SET (slot, {columns}) = (?{marks}) WHERE id = ?"
    entries = read(db.execute("SELECT id, path FROM images ORDER BY id"))
    for entry in track(entries, description, total):
        if entry.error:
            error = entry.error
            catalogue.problems.add("unreadable files", f"Skipped. {error}")
            db.execute("DELETE FROM images WHERE id = ?", (entry.image,))
        else:
            db.execute(update, (entry.slot, *entry.facts, entry.image))
    if not catalogue.one("SELECT count(*) FROM images"):
        raise InputError(f"Expected readable images in {catalogue.source}. Found none. {error}")


def _choose_shape(catalogue: Catalogue, side: int | None, at_most: int) -> Shape:
    """The median size, with its longer side at `side` or at most `at_most`."""
    middle = (catalogue.one("SELECT count(*) FROM images") - 1) // 2
    height, width = (
        catalogue.one(f"SELECT {column} FROM images ORDER BY 1 LIMIT 1 OFFSET ?", middle)
        for column in ("height", "width")
    )
    factor = (side or min(at_most, max(height, width))) / max(height, width)
    channels = catalogue.one("SELECT max(channels) FROM images")
    return max(1, round(height * factor)), max(1, round(width * factor)), channels


def _read_arrays(catalogue: Catalogue, like: Preprocessing | None) -> tuple[Any, Preprocessing]:
    assert catalogue.archive
    x, fitted = catalogue.archive.stacked()
    if like:
        x, fitted = like.check(x), like
    catalogue.db.executemany(
        "UPDATE images SET (height, width, channels, full_scale, digest) = (?, ?, ?, ?, ?) "
        "WHERE id = ?",
        ((*x.shape[1:], fitted.full_scale, cache.digest(a), i) for i, a in enumerate(x, start=1)),
    )
    return x, fitted


def read_pixels(
    catalogue: Catalogue, side: int | None, at_most: int, like: Preprocessing | None, track: Track
) -> tuple[Any, Preprocessing]:
    """A store of pixels that the catalogue's slots index, and how they were read.

    With `like`, images are read as that model reads them.
    """
    if side is not None and (catalogue.archive or like):
        given = "an .npz file" if catalogue.archive else "an earlier model"
        raise InputError(f"Expected no size with {given}, which sets the images' shape.")
    if side is not None and not 1 <= side <= MAX_SIDE:
        raise InputError(f"Expected a size from 1 to {MAX_SIDE}. Found: {side}.")
    if catalogue.archive:
        return _read_arrays(catalogue, like)
    store = cache.Cache(catalogue.source)
    _record(
        catalogue, store.headers, "height, width, channels, full_scale, frames", "Looking", track
    )
    depth = catalogue.one("SELECT full_scale FROM images GROUP BY 1 ORDER BY count(*) DESC, 1")
    shape = _choose_shape(catalogue, side, at_most)
    reader = like or Preprocessing(shape, 0.0, float(depth or 1), depth and float(depth))
    _record(
        catalogue, lambda rows: store.decode(rows, reader), "digest, low, high", "Reading", track
    )
    return store, reader


def fit_range(catalogue: Catalogue, reader: Preprocessing) -> Preprocessing:
    """`reader` with the range of the training split's pixels."""
    extremes = "SELECT min(low), max(high) FROM images WHERE split = 'train'"
    low, high = catalogue.db.execute(extremes).fetchone()
    if low is None:  # Arrays, whose range is fitted already.
        return reader
    if reader.full_scale == 255 or (reader.full_scale is None and 0 <= low <= high <= 1):
        return Preprocessing.spanning(reader.image_shape, high, reader.full_scale or 1.0)
    return dataclasses.replace(reader, low=low, high=high if high > low else low + 1)
