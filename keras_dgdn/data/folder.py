"""Images in a folder per class, with unlabeled ones loose or in a folder named `unlabeled`."""

import collections
import dataclasses
import statistics
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError, decoding, files
from dgdn_runtime.predictor import ahead
from dgdn_runtime.preprocessing import Preprocessing, Shape
from keras_dgdn.data.images import UNLABELED, Split, TrainingSet

# Larger images are scaled down until their longer side is this, unless a size is given.
DEFAULT_SIDE = 64
_UNLABELED_FOLDERS = ("unlabeled", "unlabelled")
_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]


class Entry(NamedTuple):
    """An image file, and what its place in the folder says about it."""

    path: str
    split: str
    label: str | None


def class_key(name: str) -> str:
    """Names that differ only in case, outer spaces or the encoding of accents are one class."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def scan(folder: Path) -> list[Entry]:
    """The images below `folder`, in the order of their names."""
    if not folder.is_dir():
        found = "a file" if folder.exists() else "nothing there"
        raise InputError(f"Expected a folder of images or an .npz file at {folder}. Found {found}.")
    paths = sorted(files.images_in(str(folder)))
    parents = [Path(path).relative_to(folder).parts[:-1] for path in paths]
    # Beside "bus" and "car", a folder "train" of images is a class. As a split it holds folders.
    has_splits = any(len(parts) > 1 and class_key(parts[0]) in _SPLITS for parts in parents)
    entries = []
    for path, parts in zip(paths, parents, strict=True):
        split = _SPLITS.get(class_key(parts[0])) if has_splits and parts else None
        rest = parts[1:] if split else parts
        labeled = rest and class_key(rest[0]) not in _UNLABELED_FOLDERS
        entries.append(Entry(path, split or "train", rest[0] if labeled else None))
    return entries


def _name_classes(entries: Sequence[Entry]) -> tuple[dict[str, str], list[str]]:
    """Each class's commonest spelling by its key, in order, and a note on each that had several."""
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for entry in entries:
        if entry.label is not None:
            spellings[class_key(entry.label)][entry.label] += 1
    names, notes = {}, []
    for key in sorted(
        spellings, key=lambda k: (not k.isdecimal(), int(k) if k.isdecimal() else 0, k)
    ):
        names[key] = unicodedata.normalize("NFC", spellings[key].most_common(1)[0][0]).strip()
        if len(spellings[key]) > 1:
            notes.append(f"The folders {sorted(spellings[key])} are one class, {names[key]!r}.")
    return names, notes


def _each(function: Callable[[str], Any], entries: Sequence[Entry]) -> Iterator[Any]:
    """`function` of each file, or the `InputError` that it raised."""

    def attempt(entry: Entry) -> Any:
        try:
            return function(entry.path)
        except InputError as error:
            return error

    for batch in ahead(lambda some: [attempt(entry) for entry in some], entries, 32):
        yield from batch


def _choose_shape(headers: Sequence[decoding.Header], side: int | None) -> Shape:
    """The median size, with its longer side at `side` or at most the default."""
    height = statistics.median_low(header.height for header in headers)
    width = statistics.median_low(header.width for header in headers)
    factor = (side or min(DEFAULT_SIDE, max(height, width))) / max(height, width)
    channels = max(header.channels for header in headers)
    return max(1, round(height * factor)), max(1, round(width * factor)), channels


def read_training_set(folder: Path, side: int | None, track: Track) -> TrainingSet:
    """Decode every image. Unreadable ones are skipped, and named in the notes."""
    entries = scan(folder)
    outcomes = list(track(_each(decoding.inspect, entries), "Looking", len(entries)))
    headers = [header for header in outcomes if not isinstance(header, InputError)]
    if not headers:
        raise InputError(f"Expected readable images in {folder}. Found none. {outcomes[0]}")
    shape = _choose_shape(headers, side)
    full_scale = collections.Counter(header.full_scale for header in headers).most_common(1)[0][0]
    reader = Preprocessing(shape, 0.0, full_scale or 1.0, full_scale)

    x, kept, notes = np.empty((len(entries), *shape), reader.dtype), [], []
    decoded = track(_each(reader.read, entries), "Reading", len(entries))
    for entry, pixels in zip(entries, decoded, strict=True):
        if isinstance(pixels, InputError):
            notes.append(f"Skipped. {pixels}")
        else:
            x[len(kept)] = pixels
            kept.append(entry)
    names, merged = _name_classes(kept)
    numbers = {key: number for number, key in enumerate(names)}
    y = np.array(
        [UNLABELED if e.label is None else numbers[class_key(e.label)] for e in kept], "int32"
    )

    def split(name: str) -> Split | None:
        rows = np.flatnonzero([entry.split == name for entry in kept])
        if not (y[rows] != UNLABELED).any():
            return None
        return Split(x[: len(rows)] if len(rows) == len(kept) else x[rows], y[rows])

    train = split("train")
    if train is None:
        raise InputError(
            f"Expected a folder of labeled images for each class inside {folder}. "
            f"Found {len(kept)} images, and none of those to train on has a label."
        )
    fitted = Preprocessing.fit(train.x)
    if full_scale == 65535:  # Resizing leaves fractions, from which the depth cannot be told.
        low, high = float(train.x.min()), float(train.x.max())
        fitted = dataclasses.replace(reader, low=low, high=max(high, low + 1))
    elif full_scale is None and fitted.full_scale != 1:
        fitted = dataclasses.replace(fitted, full_scale=None)
    return TrainingSet(
        train, list(names.values()), fitted, split("val"), split("test"), (*merged, *notes)
    )
