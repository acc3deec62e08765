"""Choosing a shape and a scale for a catalogue's images, and decoding them."""

import contextlib
import dataclasses
import itertools
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dgdn_runtime import InputError, decoding
from dgdn_runtime.preprocessing import Preprocessing, Shape
from keras_dgdn.data import cache
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import Track
from keras_dgdn.data.shapes import Resizing

_LOOKED_AT = 100


def _record(
    catalogue: Catalogue,
    entries: Iterator[cache.Facts],
    columns: str,
    description: str,
    track: Track,
) -> None:
    """Put each file's facts in `columns`. An unreadable file is named and leaves the catalogue."""
    db, total = catalogue.db, catalogue.one("SELECT count(*) FROM images")
    error = None
    update = f"UPDATE images SET slot = id, {columns.replace(',', ' = ?,')} = ? WHERE id = ?"
    for entry in track(entries, description, total):
        if entry.error:
            error = entry.error
            catalogue.problems.add("unreadable files", f"Skipped. {error}")
            db.execute("DELETE FROM images WHERE id = ?", (entry.image,))
        else:
            db.execute(update, (*entry.facts, entry.image))
    if not catalogue.one("SELECT count(*) FROM images"):
        raise InputError(f"Expected readable images in {catalogue.source}. Found none. {error}")


def typical_shape(catalogue: Catalogue) -> Shape:
    """The files' median height and width, and their usual channels; 3 if any is in colour."""
    middle = (catalogue.one("SELECT count(*) FROM images") - 1) // 2
    height, width = (
        catalogue.one(f"SELECT {column} FROM images ORDER BY 1 LIMIT 1 OFFSET ?", middle)
        for column in ("height", "width")
    )
    query = "SELECT channels FROM images GROUP BY 1 ORDER BY count(*) DESC, 1 DESC"
    channels = [count for (count,) in catalogue.db.execute(query)]
    return height, width, 3 if channels[0] == 1 and 3 in channels else channels[0]


def usual_longer_side(catalogue: Catalogue) -> float:
    """Give the median longer side of a sample of the images, before any is decoded."""
    if catalogue.archive:
        return max(catalogue.archive.image(0).shape[:2])
    sides, count = [], catalogue.one("SELECT count(*) FROM images")
    paths = catalogue.db.execute("SELECT path FROM images ORDER BY name")
    for (path,) in itertools.islice(paths, 0, None, 1 + count // _LOOKED_AT):
        with contextlib.suppress(InputError):  # Reading names such a file later.
            sides.append(max(decoding.inspect(os.fsdecode(path))[:2]))
    return float(np.median(sides)) if sides else 0


def _read_arrays(
    catalogue: Catalogue, like: Preprocessing | None, reader: int
) -> tuple[Any, Preprocessing]:
    assert catalogue.archive
    x, fitted = catalogue.archive.stacked(like, reader)
    catalogue.db.executemany(
        "UPDATE images SET height = ?, width = ?, channels = ?, full_scale = ?, digest = ? "
        "WHERE id = ?",
        ((*x.shape[1:], fitted.full_scale, cache.digest(a), i) for i, a in enumerate(x, start=1)),
    )
    return x, fitted


def read_pixels(
    catalogue: Catalogue,
    resizing: Resizing,
    like: Preprocessing | None,
    track: Track,
    approve: Callable[[Shape], None],
) -> tuple[Any, Preprocessing]:
    """A store of pixels that the catalogue's slots index, and how they were read.

    With `like`, images are read as that model reads them. `approve` may refuse their shape, before
    any file is decoded.
    """
    if catalogue.archive or like:
        resizing.require_none("an .npz file" if catalogue.archive else "an earlier model")
    if catalogue.archive:
        x, fitted = _read_arrays(catalogue, like, resizing.reader)
        approve(fitted.image_shape)
        return x, fitted
    store = cache.Cache(catalogue)
    header = "height, width, channels, full_scale, frames, patient, camera, taken"
    version = like.reader if like else resizing.reader
    _record(catalogue, store.headers(version), header, "Looking at the files", track)
    depth = catalogue.one("SELECT full_scale FROM images GROUP BY 1 ORDER BY count(*) DESC, 1")
    typical = typical_shape(catalogue)
    usual = catalogue.one("SELECT avg(height = ? AND width = ?) > 0.5 FROM images", *typical[:2])
    shape = resizing.shape(typical, usual)
    reader = like or Preprocessing(
        shape, 0.0, float(depth or 1), depth and float(depth), (), version
    )
    approve(reader.image_shape)
    _record(
        catalogue, store.decode(reader), "digest, low, high, ranges", "Reading the images", track
    )
    return store, reader


def fit_range(catalogue: Catalogue, reader: Preprocessing) -> Preprocessing:
    """`reader` with the range of the training split's pixels."""
    extremes = "SELECT min(low), max(high) FROM images WHERE split = 'train'"
    low, high = catalogue.db.execute(extremes).fetchone()
    if low is None:  # Arrays, whose range is fitted already.
        return reader
    if reader.full_scale == 255 or (reader.full_scale is None and 0 <= low <= high <= 1):
        fitted = Preprocessing.spanning(reader.image_shape, high, reader.full_scale or 1.0)
        fitted = dataclasses.replace(fitted, reader=reader.reader)
    else:
        fitted = dataclasses.replace(reader, low=low, high=high if high > low else low + 1)
    lows = highs = np.full(reader.image_shape[2], np.nan)
    query = "SELECT ranges FROM images WHERE split = 'train' AND ranges NOT NULL"
    for own in (json.loads(text) for (text,) in catalogue.db.execute(query)):
        lows, highs = np.fmin(lows, own[0]), np.fmax(highs, own[1])
    return fitted.with_ranges(lows, highs)
