"""Images in an `.npz` file: `x` and `y`, or the keys of `mnist.npz`; and perhaps `class_names`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing, as_images
from keras_dgdn.data.images import UNLABELED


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
        return as_images(x, (x.shape[1], x.shape[2], x.shape[3] if x.ndim == 4 else 1))

    @property
    def class_names(self) -> list[str] | None:
        """The names that the file gives its class numbers."""
        names = self._arrays.get("class_names")
        return None if names is None else names.astype(str).ravel().tolist()

    def name(self, suffix: str, row: int) -> str:
        """How tables and results refer to an image: `a.npz[3]`, or `a.npz:x_test[3]`."""
        return f"{self.path.name}{f':x{suffix}' if suffix else ''}[{row}]"

    def _labels(self, suffix: str) -> list[str | None]:
        count = len(self.images(suffix))
        y = self._arrays.get(f"y{suffix}", np.full(count, UNLABELED))
        expected = f"Expected y{suffix} in {self.path} to hold"
        if y.shape not in ((count,), (count, 1)):
            raise InputError(
                f"{expected} one label for each of {count} images. Found shape {y.shape}."
            )
        y, names = y.ravel(), self.class_names
        if y.dtype.kind in "US":
            texts = [name if name.strip() else None for name in y.astype(str).tolist()]
            if names and (unknown := set(texts) - {None, *names}):
                raise InputError(f"{expected} names among {names}. Found: {unknown.pop()!r}.")
            return texts
        limit = len(names) if names else 2**31
        wrong = np.flatnonzero(~((y >= UNLABELED) & (y < limit) & (y == np.round(y.astype(float)))))
        if len(wrong):
            raise InputError(
                f"{expected} class numbers from 0{f' to {limit - 1}' if names else ''}, or -1 for "
                f"no label. Found {y[wrong[0]]} for image {wrong[0]}."
            )
        numbers = y.astype(int).tolist()
        return [None if n == UNLABELED else names[n] if names else str(n) for n in numbers]

    def _splits(self) -> dict[str, str]:
        """The split of each key's suffix."""
        self.choose("", "_train", "_val", "_test")
        splits = {"" if self.has("") else "_train": "train", "_val": "val", "_test": "test"}
        return {suffix: split for suffix, split in splits.items() if self.has(suffix)}

    def entries(self) -> Iterator[tuple[str, str, str | None]]:
        """Each image's name, split and label, in the order of `stacked`."""
        for suffix, split in self._splits().items():
            for row, label in enumerate(self._labels(suffix)):
                yield self.name(suffix, row), split, label

    def stacked(self) -> tuple[np.ndarray, Preprocessing]:
        """The images of every split, and the scale of the first split's."""
        first, *others = (self.images(suffix) for suffix in self._splits())
        fitted = Preprocessing.fit(first)
        return np.concatenate([first, *map(fitted.check, others)]) if others else first, fitted
