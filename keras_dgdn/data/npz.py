"""Images in an `.npz` file: `x` and `y`, or the keys of `mnist.npz`; and perhaps `class_names`."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from dgdn_runtime import InputError
from dgdn_runtime.decoding import READER
from dgdn_runtime.preprocessing import Preprocessing, as_images
from keras_dgdn.data import tags
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.images import MAX_CLASSES, UNLABELED
from keras_dgdn.data.names import SPLITS

# The split of each key's suffix, in the order in which the images are stacked.
_SPLITS = {"": "train"} | {f"_{word}": split for word, split in SPLITS.items()}
_SPLITS |= {"_unlabeled": "train", "_unlabelled": "train"}
_KNOWN = re.compile(f"class_names|[xy]({'|'.join(_SPLITS)})", re.I)


_WRAPPED = " If that stood for -1, save the labels in a signed type such as int32."


def _may_have_wrapped(y: np.ndarray) -> bool:
    """Whether an unsigned array has its largest value, as -1 becomes, but not the one below it."""
    return y.dtype.kind == "u" and (top := np.iinfo(y.dtype).max) in y and top - 1 not in y


def is_npz(path: Path) -> bool:
    """Whether `path` is to be read as arrays."""
    return path.suffix.lower() == ".npz" and not path.is_dir()


class Archive:
    """The arrays of one file. Object arrays are refused, since loading them runs code."""

    def __init__(self, path: Path) -> None:
        self.path = path
        too_large = InputError(
            f"The arrays in {path} do not fit in memory. Write the images as files in a folder, "
            "which may be of any size."
        )
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                self.keys = list(archive.files)
                known = list(filter(_KNOWN.fullmatch, self.keys))
                members = (m for m in archive.zip.infolist() if m.filename[:-4] in known)
                if sum(each.file_size for each in members) > psutil.virtual_memory().available:
                    raise MemoryError
                self._arrays = {key.lower(): archive[key] for key in known}
        except MemoryError:
            raise too_large from None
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
        """The first of `suffixes`, or of their other spellings, that the file has images for."""
        alike = (own for s in suffixes for own in _SPLITS if s and _SPLITS[own] == _SPLITS[s])
        for suffix in filter(self.has, (*suffixes, *alike)):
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
        _, first, middle, last = (*x.shape, 1)[:4]
        if last > 4 and first != middle and first < last and (first <= 4 or middle == last):
            raise InputError(
                f"Expected the axes of x{suffix} in {self.path} in the order (n, height, width, "
                f"channels). Found {x.shape}, which seems to have the channels first. Save "
                "`x.transpose(0, 2, 3, 1)` instead."
            )
        return as_images(x, (x.shape[1], x.shape[2], x.shape[3] if x.ndim == 4 else 1))

    @property
    def class_names(self) -> list[str] | None:
        """The names that the file gives its class numbers."""
        names = self._arrays.get("class_names")
        if names is not None and names.size > MAX_CLASSES:
            raise InputError(
                f"Expected at most {MAX_CLASSES:,} class_names in {self.path}. Found "
                f"{names.size:,}."
            )
        return None if names is None else self._texts(names)

    def _texts(self, array: np.ndarray) -> list[str]:
        try:
            return [x.decode() if isinstance(x, bytes) else str(x) for x in array.ravel().tolist()]
        except UnicodeError:
            raise InputError(
                f"Expected the names in {self.path} to be UTF-8. Found other bytes."
            ) from None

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
                + " For a column for each class, pass --multi-label." * (y.ndim == 2)
            )
        y, names = y.ravel(), self.class_names
        if y.dtype.kind in "US":
            texts = [name if name.strip() else None for name in self._texts(y)]
            if names and (unknown := set(texts) - {None, *names}):
                raise InputError(f"{expected} names among {names}. Found: {unknown.pop()!r}.")
            return texts
        limit = len(names) if names else 2**31
        wrong = np.flatnonzero(~((y >= UNLABELED) & (y < limit) & (y == np.round(y.astype(float)))))
        if len(wrong):
            raise InputError(
                f"{expected} class numbers from 0{f' to {limit - 1}' if names else ''}, or -1 for "
                f"no label. Found {y[wrong[0]]} for image {wrong[0]}."
                + _WRAPPED
                * _may_have_wrapped(y)
            )
        numbers = y.astype(int).tolist()
        return [None if n == UNLABELED else names[n] if names else str(n) for n in numbers]

    def _tags(self, suffix: str) -> list[str | None]:
        y, count = self._arrays.get(f"y{suffix}"), len(self.images(suffix))
        if y is None or y.shape[1:] in ((), (1,)):
            return [label and tags.spell(tags.split(label)) for label in self._labels(suffix)]
        names = self.class_names or list(map(str, range(y.shape[1])))
        if y.shape != (count, len(names)) or not np.isin(y, (-1, 0, 1)).all():
            raise InputError(
                f"Expected y{suffix} in {self.path} to have {count} rows of {len(names)} values, "
                f"each 1, 0 or -1 for unknown. Found shape {y.shape} and values such as "
                f"{np.unique(y)[:5]}."
            )
        return [tags.of_row(row, names) for row in y.astype(int)]

    def _suffixes(self) -> list[str]:
        self.choose("", "_train", "_val", "_test")
        return sorted(filter(self.has, _SPLITS), key=lambda suffix: _SPLITS[suffix] != "train")

    def entries(
        self, several: bool, notes: Findings, problems: Findings
    ) -> Iterator[tuple[str, str, str | None]]:
        """Each image's name, split and label, in the order of `stacked`."""
        used = {"class_names", *(axis + each for each in self._suffixes() for axis in "xy")}
        if unused := [key for key in self.keys if key.lower() not in used]:
            notes.add("arrays", f"These keys of {self.path} are not used: {unused[:20]}.")
        for suffix in self._suffixes():
            labels = self._tags(suffix) if several else self._labels(suffix)
            if _may_have_wrapped(y := self._arrays.get(f"y{suffix}", np.zeros(0))):
                message = (
                    f"y{suffix} in {self.path} has the label {y.max()}, which counts as a class."
                )
                problems.add("arrays", message + _WRAPPED)
            for row, label in enumerate(labels):
                yield self.name(suffix, row), _SPLITS[suffix], label

    def image(self, slot: int) -> np.ndarray:
        """The image at this place of `stacked`."""
        for part in map(self.images, self._suffixes()):
            if slot < len(part):
                break
            slot -= len(part)
        return part[slot]

    def stacked(
        self, like: Preprocessing | None = None, reader: int = READER
    ) -> tuple[np.ndarray, Preprocessing]:
        """The images of every split, with NaN filled, and their scale, which may be `like`."""
        suffixes = self._suffixes()
        parts = [self.images(suffix) for suffix in suffixes]
        parts = [as_images(part, parts[0].shape[1:]) for part in parts]
        training = parts[: max(1, sum(_SPLITS[suffix] == "train" for suffix in suffixes))]
        scale = like or Preprocessing.fit(_without_gaps(_joined(training)), reader)
        return _joined([scale.check(scale.filled(part)) for part in parts]), scale


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _without_gaps(images: np.ndarray) -> np.ndarray:
    """The images, with a channel's least value where it has no data."""
    if images.dtype.kind != "f" or not (gaps := np.isnan(images)).any():
        return images
    return np.where(gaps, np.fmin.reduce(images, axis=(0, 1, 2)), images)
