"""Copying each image into a folder for its answer."""

import collections
import functools
import hashlib
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.storage import replacing
from keras_dgdn.data import npz, tags
from keras_dgdn.data.names import key
from keras_dgdn.using.naming import Namer
from keras_dgdn.using.streaming import require_outside

UNSURE = "unsure"
# What some system refuses in a name, would hide the folder for, or takes for a device.
_UNFIT = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.I)


def folder_names(classes: Iterable[str]) -> dict[str, str]:
    """Give each class a name of its own that every system takes for one plain folder."""
    found, taken = {}, {UNSURE, tags.NONE}
    for name in classes:
        plain = _UNFIT.sub("_", name[:50]) or "_"
        plain = f"_{plain}" if _DEVICE.match(plain) else plain
        found[name] = next(each for each in map(str, Namer().free(plain)) if key(each) not in taken)
        taken.add(key(found[name]))
    return found


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


class Sorter:
    """Called with a result, it copies that file. A copy from an earlier call is not made again."""

    def __init__(self, predictor: Predictor, paths: list[Path], folder: Path) -> None:
        if not (predictor.class_names or predictor.has_novelty):
            raise InputError("Expected a model with classes or with novelty to sort by.")
        if arrays := list(filter(npz.is_npz, paths)):
            raise InputError(f"Expected image files to sort. Found the arrays in {arrays[0]}.")
        require_outside(folder, paths, "the sorted copies")
        self._folder, self._names = folder, folder_names(predictor.class_names)
        self._namer = Namer()
        # The files of earlier calls that no image has yet been found to be, by name and content.
        self._earlier: collections.Counter[tuple[Path, bytes]] = collections.Counter()

    def _places(self, result: Prediction) -> list[str]:
        if result.sure is False:
            return [UNSURE]
        if result.label is None:
            return ["novel" if result.novel else "familiar"]
        labels = [result.label] if result.labels is None else result.labels
        return [self._names[label] for label in labels] or [tags.NONE]

    def _copy(self, source: Path, folder: Path) -> None:
        if folder.is_symlink():
            raise InputError(
                f"Expected a folder at {folder}. Found a link, which may lead outside."
            )
        folder.mkdir(parents=True, exist_ok=True)
        long = len(source.name.encode(errors="replace")) > 240
        stem, own = (
            folder / source.stem[: 50 if long else None],
            functools.cache(lambda: _digest(source)),
        )
        names = self._namer.free(stem, source.suffix[:20])
        while not (self._earlier and self._earlier[stem, own()]):
            target = next(names)
            try:
                target.touch(exist_ok=False)  # This claims the name, whatever else is running.
            except FileExistsError:
                if target.is_file():
                    self._earlier[stem, _digest(target)] += 1
                continue
            try:
                with replacing(target) as draft:
                    shutil.copyfile(source, draft)
            except BaseException:
                target.unlink()
                raise
            return
        self._earlier[stem, own()] -= 1

    def __call__(self, result: Prediction) -> Prediction:
        for place in self._places(result):
            self._copy(Path(result.file or ""), self._folder / place)
        return result
