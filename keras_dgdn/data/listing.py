"""Listing a folder's images, but for those that the user leaves out."""

import fnmatch
import os
import sqlite3
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, files
from keras_dgdn.data import names, tables
from keras_dgdn.data.findings import Findings

_PACKED = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".bz2", ".xz")


class Exclusion:
    """The patterns of `--exclude`. Called with a path below the folder, it says if one fits.

    A pattern fits the whole path, or any run of its parts. Case does not matter.
    """

    def __init__(self, given: Any = None) -> None:
        listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        patterns = [] if given is None else list(listed)
        if not all(isinstance(each, str) for each in patterns):
            raise InputError(
                f"Expected `exclude` to be patterns such as '*.png'. Found: {given!r}."
            )
        self.counts = dict.fromkeys(patterns, 0)

    def __call__(self, path: str) -> bool:
        if not self.counts:
            return False
        parts = names.key(path).replace("\\", "/").split("/")
        ends = range(1, len(parts) + 1)
        runs = ["/".join(parts[start:end]) for end in ends for start in range(end)]
        for pattern in self.counts:
            plain = names.key(pattern).replace("\\", "/").removeprefix("./").strip("/")
            if any(fnmatch.fnmatchcase(run, plain.removeprefix("**/")) for run in runs):
                self.counts[pattern] += 1
                return True
        return False


def _as_name(relative: str) -> str:
    name = os.fsencode(relative).decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", name).replace(os.sep, "/")


def name_below(folder: Path, path: Path) -> str:
    """Give the name by which tables and messages know a file of this folder."""
    return _as_name(os.path.relpath(path, folder))


def _note_on_videos(db: sqlite3.Connection) -> str:
    db.create_function("is_video", 1, files.is_video)
    count, first = db.execute(
        "SELECT count(*), min(name) FROM others WHERE is_video(name)"
    ).fetchone()
    return files.videos_left_out(count, first) if count else ""


def list_files(
    db: sqlite3.Connection, source: Path, excluded: Exclusion, notes: Findings
) -> tuple[int, list[tuple[str, Path]]]:
    """Fill the catalogue, count the other files, and give each metadata file with its folder."""
    if not source.is_dir():
        found = "a file" if source.exists() else "nothing there"
        if source.exists() and source.suffix.lower() in _PACKED:
            found = "a packed file. Unpack it, and name the folder"
        raise InputError(f"Expected a folder of images or an .npz file at {source}. Found {found}.")
    junk: list[str] = []
    root, metadata, ignored, packed = os.path.join(os.path.abspath(source), ""), [], 0, ""
    for path in files.walk(root, junk.append):
        name = _as_name(path[len(root) :])
        if not (left_out := excluded(name)) and files.is_image(path):
            db.execute("INSERT INTO images (name, path) VALUES (?, ?)", (name, os.fsencode(path)))
            continue
        ignored += 1
        if not left_out:
            db.execute("INSERT INTO others VALUES (?, ?)", (name, os.fsencode(path)))
        folder, _, base = name.rpartition("/")
        packed = name if base.lower().endswith(_PACKED) else packed
        if base.lower() in tables.METADATA and not left_out:
            metadata.append((folder, source / path[len(root) :]))
    if videos := _note_on_videos(db):
        notes.add("videos", videos)
    if not db.execute("SELECT 1 FROM images").fetchone():
        advice = f" Unpack {packed} first." if packed else f" {videos}".rstrip()
        advice += (
            f" --exclude left out {n:,} files." if (n := sum(excluded.counts.values())) else ""
        )
        raise InputError(f"Expected images in the folder {source}. Found none.{advice}")
    for path in junk:
        ignored += sum(len(held) for *_, held in os.walk(path)) if os.path.isdir(path) else 1
    return ignored, sorted(metadata)
