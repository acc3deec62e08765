"""Noticing masks among the images, so that they are never trained on in silence."""

import os
import posixpath
import re
import sqlite3

import numpy as np

from dgdn_runtime import InputError, decoding
from keras_dgdn.data import names
from keras_dgdn.data.findings import Findings

_ALWAYS = re.compile(r"ground[ _-]?truths?")
_WORD = r"(masks?|gts?|ground[ _-]?truths?|annotations?|seg|segmentations?|labels?|labelids)"
_FOLDER = re.compile(rf"(.*[ _.-])?{_WORD}([ _.-].*)?|segmentation\w+")
_ENDING = re.compile(rf"(.+)[ _.-]{_WORD}", re.I)
_SAMPLE, _SIDE = 8, 256


def _looks_like_one(path: bytes) -> bool:
    """A mask is flat: nearly all of it has one of a few values."""
    try:
        header = decoding.inspect(file := os.fsdecode(path))
        shape = min(header.height, _SIDE), min(header.width, _SIDE), header.channels
        pixels = decoding.decode(file, shape)[0].sum(axis=2)
    except InputError:
        return False
    counts = np.sort(np.unique(pixels, return_counts=True)[1])
    return counts[-8:].sum() > 0.85 * pixels.size and np.mean(pixels[1:] == pixels[:-1]) > 0.7


def _mostly(paths: list[bytes]) -> bool:
    some = paths[:: max(1, len(paths) // _SAMPLE)][:_SAMPLE]
    return sum(map(_looks_like_one, some)) > 0.7 * len(some)


def _stem(name: str) -> str:
    return names.key(posixpath.splitext(name)[0])


def leave_out_folders(db: sqlite3.Connection, notes: Findings) -> int:
    """Remove the folders that are named and look like masks, and say how many files they held.

    A class such as `mask` stays, since its images are not flat.
    """
    inside: dict[str, list[tuple[int, bytes]]] = {}
    others: list[bytes] = []
    for image, name, path in db.execute("SELECT id, name, path FROM images"):
        parts = name.split("/")[:-1]
        depth = next(
            (i for i, part in enumerate(parts) if _FOLDER.fullmatch(names.key(part))), None
        )
        if depth is not None:
            inside.setdefault("/".join(parts[: depth + 1]), []).append((image, path))
        elif len(others) < 100 * _SAMPLE:
            others.append(path)
    removed = 0
    for folder, files in inside.items() if others else ():
        certain = _ALWAYS.fullmatch(names.key(posixpath.basename(folder)))
        if certain or (_mostly([path for _, path in files]) and not _mostly(others)):
            db.executemany("DELETE FROM images WHERE id = ?", (file[:1] for file in files))
            notes.add("masks", f"The {len(files):,} files in {folder} are masks, and are left out.")
            removed += len(files)
    return removed


def image_stem(stem: str) -> str:
    """Give a mask's name without an ending such as `_mask`."""
    return match[1] if (match := _ENDING.fullmatch(stem)) else stem


def warn_of_files(db: sqlite3.Connection, problems: Findings) -> None:
    """Report the files that have an image's name but for their ending, and look like its mask."""
    db.create_function("stem", 1, _stem)
    db.executescript(
        """CREATE TEMP TABLE stems AS SELECT stem(name) AS stem, name, path FROM images;
        CREATE INDEX by_stem ON stems (stem);"""
    )
    kinds: dict[str, list[bytes]] = {}
    other = "SELECT 1 FROM stems WHERE stem = ? AND name != ?"
    for stem, name, path in db.execute("SELECT stem, name, path FROM stems"):
        start = image_stem(stem)
        if db.execute(other, (start, name)).fetchall():
            ending = stem[len(start) :] + posixpath.splitext(name)[1].lower()
            kinds.setdefault(ending, []).append(path)
    for ending, paths in kinds.items():
        if _mostly(paths):
            problems.add(
                "masks",
                f"{len(paths):,} images have a {ending} file beside them that looks like their "
                f'mask, and would be trained on. To leave those out, pass --exclude "*{ending}".',
            )
    db.execute("DROP TABLE stems")
