"""Images with their labels, as `read_images` returns them."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime.preprocessing import Preprocessing, Shape

UNLABELED = -1
# How an image came to be labeled, as a table's column `picked` says: at random, by a model,
# or as an accepted guess. `FAIR` is the catalogue's test for a label that can judge a model.
AT_RANDOM, CHOSEN = "random", ("model", "guess")
FAIR = f"coalesce(picked, '') NOT IN {CHOSEN}"
MAX_CLASSES = 10_000
# Passes items through while it shows their progress. It takes them, a description and their number.
Track = Callable[[Iterable[Any], str, int], Iterable[Any]]


def untracked(items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    """The `Track` that shows nothing."""
    return items


class Images:
    """Images that are fetched as they are indexed: by a number, a slice or an array of rows."""

    def __init__(self, store: Any, slots: np.ndarray, image_shape: tuple[int, ...]) -> None:
        self._store, self._slots = store, slots
        self.shape = (len(slots), *image_shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        slots = self._slots[rows]
        return self._store[np.ravel(slots)].reshape(*np.shape(slots), *self.shape[1:])

    def subset(self, rows: np.ndarray) -> "Images":
        """These rows, still unfetched."""
        return Images(self._store, self._slots[rows], self.shape[1:])

    def from_store(self, store: Any, image_shape: tuple[int, ...]) -> "Images":
        """The same images, as another store gives them."""
        return Images(store, self._slots, image_shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class Grouping(NamedTuple):
    """What cross-validation must know about some images.

    Attributes:
        units: A number for each, which those of one group and copies of one picture share.
        fair: Whether its label may be scored. One that a model chose or has learned may not.
    """

    units: np.ndarray
    fair: np.ndarray

    @classmethod
    def none(cls, count: int) -> "Grouping":
        """For images that have nothing to do with each other."""
        return cls(np.arange(count), np.ones(count, bool))


class Files:
    """The names of some images of a catalogue."""

    def __init__(self, catalogue: Any, ids: np.ndarray) -> None:
        self._catalogue, self._ids = catalogue, ids

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, row: Any) -> str:
        return self._catalogue.one("SELECT name FROM images WHERE id = ?", int(self._ids[row]))

    def subset(self, rows: np.ndarray) -> "Files":
        """The names of these rows."""
        return Files(self._catalogue, self._ids[rows])

    def entry(self, row: Any) -> tuple[Any, int]:
        """The catalogue, and an image's id in it."""
        return self._catalogue, int(self._ids[row])

    def path(self, row: Any) -> str | None:
        """Where an image's file is, unless it came from an array."""
        found = self._catalogue.one("SELECT path FROM images WHERE id = ?", int(self._ids[row]))
        return found and os.fsdecode(found)

    def pixels(self, row: Any) -> int:
        """How many pixels an image's file has."""
        query = "SELECT height * width FROM images WHERE id = ?"
        return self._catalogue.one(query, int(self._ids[row]))

    def grouping(self) -> Grouping:
        """Which of the images belong together."""
        query, db = f"SELECT unit, {FAIR} FROM images WHERE id = ?", self._catalogue.db
        rows = (db.execute(query, (image,)).fetchone() for image in self._ids.tolist())
        units, fair = zip(*rows, strict=True)
        return Grouping(
            np.unique(np.array(units, object), return_inverse=True)[1], np.array(fair) > 0
        )

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))


class Split(NamedTuple):
    """Raw pixels, class numbers with -1 for no label, and the files' names.

    Where captions were read, `captions` has a list for each image, and `y` is 0 if it holds any.
    Likewise with several labels, `tags` has a row for each image, of 1, 0 and -1 for unknown.
    """

    x: Images
    y: np.ndarray
    files: Files
    captions: Any = None
    tags: Any = None

    @property
    def labels(self) -> np.ndarray:
        """What a classifier's `fit` takes as `y`."""
        return self.y if self.tags is None else self.tags

    def subset(self, rows: np.ndarray) -> "Split":
        """These rows, still unfetched."""
        others = (None if each is None else each[rows] for each in (self.captions, self.tags))
        return Split(self.x.subset(rows), self.y[rows], self.files.subset(rows), *others)

    def in_chunks(self, function: Callable[[Any], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Apply a function to these rows' pixels, of which only a few are in memory at a time."""
        chunks = np.split(rows, range(200, len(rows), 200))
        return np.concatenate([function(self.x[chunk]) for chunk in chunks])

    def labeled(self, most: int | None = None) -> np.ndarray:
        """The rows that have a label, or a fixed sample of `most` of them."""
        return sample(np.flatnonzero(self.y != UNLABELED), most)


def sample(rows: np.ndarray, most: int | None) -> np.ndarray:
    """At most `most` of `rows`: always the same ones, in their order."""
    if most is None or len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def class_counts(labels: np.ndarray, classes: int) -> np.ndarray:
    """How many images have each class, by their class numbers or their rows of tags."""
    if labels.ndim == 2:
        return (labels == 1).sum(axis=0)
    return np.bincount(labels[labels != UNLABELED], minlength=classes)


def is_labeled(labels: np.ndarray) -> np.ndarray:
    """Likewise, whether anything is known of each image."""
    return (labels != UNLABELED).any(axis=tuple(range(1, labels.ndim)))


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """Images ready for `fit`. `validation` and `test` are None if they have no labeled image."""

    class_names: list[str]
    train: Split
    validation: Split | None
    test: Split | None
    preprocessing: Preprocessing
    # Whether files lost detail only because no backbone was named when they were read.
    shrunk_for_scratch: bool = False
    # The images that set a student's thresholds. Only some of them are in its `validation`.
    reserved: Split | None = None

    @property
    def image_shape(self) -> Shape:
        """(height, width, channels)."""
        return self.preprocessing.image_shape
