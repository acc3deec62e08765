"""Images in an `.npz` file: `x` and `y`, or the keys of `mnist.npz`; and perhaps `class_names`."""

from pathlib import Path

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing, as_images
from keras_dgdn.data.images import UNLABELED, Split, TrainingSet

MAX_CLASSES = 100_000


def is_npz(path: Path) -> bool:
    """Whether `path` is to be read as arrays."""
    return path.suffix.lower() == ".npz" and not path.is_dir()


class Archive:
    """The arrays of one file. Object arrays are refused, since loading them runs code."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                self.keys = list(archive.files)
                known = (k for k in self.keys if k == "class_names" or k.partition("_")[0] in "xy")
                self._arrays = {key: archive[key] for key in known}
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
        except Exception:  # A damaged archive fails in many ways.
            raise InputError(
                f"Expected arrays of numbers or text in {path}. Found a damaged file, another kind "
                "of file, or Python objects."
            ) from None

    def has(self, suffix: str) -> bool:
        """Whether there are images under the key "x" + `suffix`."""
        return f"x{suffix}" in self._arrays

    def choose(self, *suffixes: str) -> str:
        """The first of `suffixes` that the file has images for."""
        for suffix in filter(self.has, suffixes):
            return suffix
        wanted = " or ".join(f"x{suffix}" for suffix in suffixes)
        raise InputError(
            f"Expected images under the key {wanted} in {self.path}. Found: {self.keys}."
        )

    def images(self, suffix: str) -> np.ndarray:
        """(n, height, width, channels) pixels."""
        x = self._arrays[f"x{suffix}"]
        if x.ndim not in (3, 4) or not x.size:
            raise InputError(
                f"Expected x{suffix} in {self.path} to have the shape (n, height, width) or "
                f"(n, height, width, channels). Found: {x.shape}."
            )
        return as_images(x, (*x.shape[1:], 1)[:3])

    @property
    def class_names(self) -> list[str] | None:
        """The names that the file gives its class numbers."""
        names = self._arrays.get("class_names")
        return None if names is None else names.astype(str).ravel().tolist()

    def labels(self, suffix: str) -> list[str | int | None]:
        """For each image: its class's name, its number if it has no name, or None."""
        count = len(self.images(suffix))
        y = self._arrays.get(f"y{suffix}", np.full(count, UNLABELED))
        expected = f"Expected y{suffix} in {self.path} to hold"
        if y.shape not in ((count,), (count, 1)):
            raise InputError(
                f"{expected} one label for each of {count} images. Found shape {y.shape}."
            )
        y = y.ravel()
        if y.dtype.kind in "US":
            return [name or None for name in y.astype(str).tolist()]
        names = self.class_names
        limit = len(names) if names else MAX_CLASSES
        wrong = np.flatnonzero(~np.isin(y, np.arange(UNLABELED, limit)))
        if len(wrong):
            raise InputError(
                f"{expected} class numbers from 0 to {limit - 1}, or -1 for no label. "
                f"Found {y[wrong[0]]} for image {wrong[0]}."
            )
        numbers = y.astype(int).tolist()
        return [None if n == UNLABELED else names[n] if names else n for n in numbers]


def read_training_set(path: Path) -> TrainingSet:
    """The file's training images, and its `x_val` and `x_test` where they have labels."""
    archive = Archive(path)
    main = archive.choose("", "_train")
    labels = {s: archive.labels(s) for s in (main, "_val", "_test") if archive.has(s)}
    found = {label for split in labels.values() for label in split if label is not None}
    names = archive.class_names or [
        str(n) for n in sorted(found, key=lambda n: (type(n) is str, n))
    ]
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := {str(label) for label in found} - numbers.keys():
        raise InputError(
            f"Expected the labels in {path} to be among {names}. Found: {min(unknown)!r}."
        )
    preprocessing = Preprocessing.fit(archive.images(main))

    def split(suffix: str) -> Split | None:
        y = np.array(
            [UNLABELED if n is None else numbers[str(n)] for n in labels.get(suffix, [])], "int32"
        )
        return Split(preprocessing.check(archive.images(suffix)), y) if (y >= 0).any() else None

    train = split(main)
    if train is None:
        raise InputError(
            f"Expected labels under the key y{main} in {path}. Found no labeled image."
        )
    return TrainingSet(train, names, preprocessing, split("_val"), split("_test"))
