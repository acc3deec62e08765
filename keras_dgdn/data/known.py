"""Knowing again the images that a model learned from, whatever their files are called by then.

A model keeps a *mark* for each such image: 40 bits of a hash of the pixels as it reads them. A new
image has the mark of one among a million others about once in a million times.
"""

import base64
import hashlib
import os
import zlib
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.predictor import ahead
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import Track, untracked

_MARK_BYTES, _BATCH = 5, 64
# A short text could otherwise unpack to gigabytes.
_MOST_MARKS = 20_000_000


def _mark(pixels: np.ndarray, scale: Preprocessing) -> int:
    digest = hashlib.sha256(scale.cast(scale.filled(pixels)).tobytes()).digest()
    return int.from_bytes(digest[:_MARK_BYTES])


def pack(marks: np.ndarray) -> str:
    """Give the text in which files hold these marks, which takes four to seven bytes for each.

    It has the gaps between the sorted marks, a byte of each at a time, since the high ones are 0.
    """
    gaps = np.diff(np.unique(marks), prepend=0).astype("<i8")
    planes = gaps.view("uint8").reshape(-1, 8)[:, :_MARK_BYTES].T
    return base64.b64encode(zlib.compress(planes.tobytes())).decode() if len(marks) else ""


def unpack(text: str) -> np.ndarray:
    """Give the sorted marks in a text that `pack` made."""
    try:
        reader = zlib.decompressobj()
        data = reader.decompress(base64.b64decode(text), _MOST_MARKS * _MARK_BYTES)
        planes = np.frombuffer(data, "uint8").reshape(_MARK_BYTES, -1)
        if text and not reader.eof:
            raise ValueError("It is cut short.")
    except (ValueError, zlib.error):
        raise InputError(
            "Expected the model to know its training images. Found that its record of them is "
            "damaged. Copy or export it again."
        ) from None
    return np.cumsum(256 ** np.arange(_MARK_BYTES, dtype="int64") @ planes)


def adding(text: str, images: Any, rows: np.ndarray, scale: Preprocessing) -> str:
    """Give a model's text of marks, with those of these rows of raw pixels too."""
    batches = (images[rows[start : start + _BATCH]] for start in range(0, len(rows), _BATCH))
    marks = (_mark(pixels, scale) for batch in batches for pixels in batch)
    return pack(np.append(unpack(text), np.fromiter(marks, "int64")))


def with_relatives(taught: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Give the rows that are `taught`, and all that share a picture or a group with one of them."""
    return np.flatnonzero(np.isin(units, units[taught]))


def _marks(catalogue: Catalogue, places: list[Any], scale: Preprocessing) -> Iterable[int]:
    """What the model cannot read has the mark -1. Whoever reads it next will say why."""

    def of_file(path: bytes) -> int:
        try:
            return _mark(scale.read(os.fsdecode(path)), scale)
        except InputError:
            return -1

    if not catalogue.archive:
        batches = ahead(lambda paths: list(map(of_file, paths)), places, _BATCH)
        return (mark for batch in batches for mark in batch)
    try:
        images = catalogue.archive.stacked(scale)[0]
    except InputError:
        return [-1] * len(places)
    return (_mark(images[slot], scale) for slot in places)


def names_in(
    catalogue: Catalogue,
    model: Metadata,
    listed: Container[str] = (),
    track: Track = untracked,
    among: str = "1",
) -> set[str]:
    """Name the images of a catalogue that a model learned from.

    Args:
        catalogue: The images.
        model: What the model says about itself.
        listed: The names to go by if the model has no marks, as in one of an earlier release.
        track: Shows the progress of reading.
        among: An SQL condition for the images to look at.
    """
    query = f"SELECT name, coalesce(path, slot) FROM images WHERE {among}"
    if not model.training_marks:
        return {name for name, _ in catalogue.db.execute(query) if name in listed}
    rows = catalogue.db.execute(query).fetchall()
    marks = _marks(catalogue, [place for _, place in rows], model.preprocessing)
    marks = track(marks, "Looking for the model's training images", len(rows))
    found = np.isin(np.fromiter(marks, "int64"), unpack(model.training_marks))
    return {name for (name, _), is_known in zip(rows, found, strict=True) if is_known}
