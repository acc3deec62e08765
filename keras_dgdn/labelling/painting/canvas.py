"""The masks that the page paints. Each stroke is on the disk before the page is told so.

A mask is a PNG file in the user's folder, which is replaced whole. Before that, a journal gets
the pixels that the stroke covers, so that it can be undone even after a restart.
"""

import base64
import contextlib
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from PIL import Image, ImageDraw

from dgdn_runtime import InputError, decoding, masks
from dgdn_runtime.storage import replacing
from keras_dgdn.data import names, outlines
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.data.mask_pixels import MOST_CLASSES, NONE

_JOURNAL, _FORMAT_VERSION = ".strokes.journal", 1
_LONGEST_NAME = 60


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold a folder of masks for one page. It is made if it is not there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"Expected a folder for the masks at {folder}. Found a file.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".strokes.lock", blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another page is painting in {folder}. Use that one, or stop it."
        ) from None
    with lock:
        yield


def _stroke(shape: Sequence[int], points: Sequence[Sequence[float]], radius: float) -> np.ndarray:
    pen = ImageDraw.Draw(picture := Image.new("1", (shape[1], shape[0])))
    reach = float(np.clip(radius, 0.5, max(shape)))
    centres = [
        (x, y) for x, y in np.clip(np.subtract(points, 0.5), -max(shape), 2 * max(shape)).tolist()
    ]
    pen.line(centres, 1, max(1, round(2 * reach)))
    for centre in centres:
        pen.circle(centre, reach - 0.5, 1)
    return np.asarray(picture)


class Canvas:
    """The masks of a catalogue's images. The caller lets one thread at a time use it.

    Attributes:
        classes: The name of each class number. The first stands for the background.
        changes: For the id of each image that has a mask, the number of the last change to it.
    """

    def __init__(self, catalogue: Catalogue, folder: Path) -> None:
        self._catalogue, self._folder, self._journal = catalogue, folder, folder / _JOURNAL
        self._steps: list[dict[str, Any]] = []
        self.classes, self.number = list(catalogue.target_names), 0
        marked = catalogue.db.execute("SELECT id FROM images WHERE class = 0")
        self.changes = {image: 0 for (image,) in marked}
        for text in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A crash cut it short.
                self._take(json.loads(text))
        if len(self._steps) and self._steps[-1]["version"] > _FORMAT_VERSION:
            raise InputError(f"A later version of keras-dgdn wrote {self._journal}. Upgrade it.")

    def _take(self, line: dict[str, Any]) -> None:
        if "class" in line and names.key(line["class"]) not in map(names.key, self.classes):
            self.classes.append(line["class"])
        elif "undone" in line:
            del self._steps[-1:]
        elif "image" in line:
            self._steps.append(line)

    def _record(self, **line: Any) -> None:
        line["version"] = _FORMAT_VERSION
        with self._journal.open("ab") as file:
            file.write(b"\n" + json.dumps(line).encode())
            file.flush()
            os.fsync(file.fileno())
        self._take(line)

    def _name(self, image: int) -> str:
        return self._catalogue.one("SELECT name FROM images WHERE id = ?", image)

    def size(self, image: int) -> tuple[int, int]:
        """Give an image's height and width."""
        return self._catalogue.db.execute(
            "SELECT height, width FROM images WHERE id = ?", (image,)
        ).fetchone()

    def mask(self, image: int) -> np.ndarray:
        """Give an image's class numbers, with -1 where nothing is painted."""
        if image not in self.changes:
            return np.full(self.size(image), UNLABELED, "int8")
        return self._catalogue.masks.of(image, self.classes)

    def is_locked(self, image: int) -> bool:
        """Say whether another program made an image's mask, which the page then never changes."""
        path = self._catalogue.masks.paths.get(image)
        return image in self.changes and not (
            path and masks.NAMES_KEY in decoding.as_stored(path)[0].info
        )

    def _write(self, image: int, mask: np.ndarray) -> None:
        paths, name = self._catalogue.masks.paths, self._name(image)
        path = paths.get(image) or self._folder / outlines.mask_name(self._catalogue, name)
        if image not in paths and path.exists():
            raise InputError(f"Nothing was saved, since another program has written {path}.")
        self.number += 1
        if (mask == UNLABELED).all():
            path.unlink(missing_ok=True)
            paths.pop(image, None)
            self.changes.pop(image, None)
            return
        with replacing(path) as draft:
            draft.write_bytes(masks.as_png(mask, self.classes))
        paths[image], self.changes[image] = path, self.number

    def add_class(self, typed: str) -> None:
        """Add a class, unless there is one of this name."""
        name = names.tidy(typed).encode(errors="replace").decode()
        if not 0 < len(name) <= _LONGEST_NAME or name in (NONE, outlines.UNKNOWN):
            raise InputError(f"Expected a name of 1 to {_LONGEST_NAME} letters, but not 0 or 255.")
        if len(self.classes) >= MOST_CLASSES:
            raise InputError(f"Expected fewer than {MOST_CLASSES} classes.")
        self._record(**{"class": name})

    def paint(
        self, image: int, number: int, points: Sequence[Sequence[float]], radius: float
    ) -> None:
        """Paint a stroke of a class through these points. The number -1 erases."""
        if self.is_locked(image) or not UNLABELED <= number < len(self.classes):
            raise InputError("This mask comes from another program, or that class is unknown.")
        mask = self.mask(image)
        covered = _stroke(mask.shape, points, radius) & (mask != number)
        if covered.any():
            before = np.where(covered, mask + 2, 0).astype("uint8").tobytes()
            packed = base64.b64encode(zlib.compress(before)).decode()
            self._record(image=self._name(image), classes=self.classes.copy(), before=packed)
            self._write(image, np.where(covered, number, mask))

    @property
    def can_undo(self) -> bool:
        """Whether any stroke is left to take back."""
        return bool(self._steps)

    def undo(self) -> int | None:
        """Take back the last stroke, and give its image's id unless that image has gone."""
        if not self._steps:
            raise InputError("There is nothing to undo.")
        step, keys = self._steps[-1], list(map(names.key, self.classes))
        found = self._catalogue.db.execute("SELECT id FROM images WHERE name = ?", (step["image"],))
        before = np.frombuffer(zlib.decompress(base64.b64decode(step["before"])), "uint8")
        (image,) = found.fetchone() or (None,)
        if image and not self.is_locked(image) and (mask := self.mask(image)).size == before.size:
            # Classes may have other numbers than they had before a restart.
            numbers = [
                keys.index(key) if key in keys else UNLABELED
                for key in map(names.key, step["classes"])
            ]
            before = before.reshape(mask.shape)
            self._write(image, np.where(before, np.array([0, UNLABELED, *numbers])[before], mask))
        self._record(undone=True)
        return image
