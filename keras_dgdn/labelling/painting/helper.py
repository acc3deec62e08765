"""The model behind the page: it outlines an image, and says which one it is least sure of."""

import contextlib
import threading
from collections.abc import Container
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.choosing.chooser import random_order
from keras_dgdn.data.images import ImageSet
from keras_dgdn.data.outlines import resized
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.depths import DepthMaps
from keras_dgdn.labelling.painting.canvas import Canvas
from keras_dgdn.learning import outlines
from keras_dgdn.tracing import numpy_ops

# The model is solved again after each stroke, so it learns from only the newest masks. The next
# image is one of so many without a mask.
_MASKS, _CANDIDATES = 8, 24
# An image's doubt is that of this share of its patches, which are the least sure ones.
_DOUBTFUL = 0.1


class Helper:
    """Several threads may call it. `lock` is held by whoever uses the canvas.

    Attributes:
        rows: For each training image's id, its row, in a random order that is always the same.
    """

    def __init__(self, data: ImageSet, backbone: Any, canvas: Canvas) -> None:
        self._train, self._canvas, self.lock = data.train, canvas, threading.Lock()
        self._backbone = DepthMaps.of(backbone, data.image_shape)
        self._cache, self._solving = (
            open_cache(self._backbone, data.preprocessing),
            threading.Lock(),
        )
        self.rows = {data.train.files.entry(r)[1]: r for r in random_order(list(data.train.files))}
        self._examples: dict[tuple[int, int, int], outlines.Example] = {}
        self._model: outlines.Outliner | None = None
        self._ready: set[int] = set()

    def _features(self, image: int) -> np.ndarray:
        found = self._cache.on_demand(self._train.x[[self.rows[image]]])[:]
        self._ready.add(image)
        return found

    def _candidates(self, closed: Container[int]) -> list[int]:
        marked = self._canvas.changes
        return [image for image in self.rows if image not in marked and image not in closed][
            :_CANDIDATES
        ]

    def look_ahead(self, closed: Container[int]) -> None:
        """Compute the features of the images that may come next. A stroke does not wait for it."""
        with contextlib.suppress(InputError, OSError):
            for image in (each for each in self._candidates(closed) if each not in self._ready):
                with self._solving:
                    pass
                self._features(image)

    def _solved(self) -> outlines.Outliner | None:
        """The model for the present masks, once those mark two classes."""
        with self.lock:
            canvas, count = self._canvas, len(self._canvas.classes)
            newest = sorted(
                canvas.changes.keys() & self.rows.keys(), key=canvas.changes.__getitem__
            )
            keys = [(image, canvas.changes[image], count) for image in newest[-_MASKS:]]
            new = {
                key: resized(canvas.mask(key[0]), self._train.x.shape[1:])
                for key in keys
                if key not in self._examples
            }
        if keys != list(self._examples):
            made = {
                key: outlines.Example(self._backbone, self._features(key[0])[0], mask, count)
                for key, mask in new.items()
            }
            self._examples = {key: (self._examples | made)[key] for key in keys}
            own = list(self._examples.values())
            enough = np.count_nonzero(sum(each.counts for each in own)) > 1
            self._model = (
                outlines.fit(self._backbone, own, np.arange(len(own)), 0, outlines.QUICK)
                if enough
                else None
            )
        return self._model

    def outline(self, image: int) -> np.ndarray | None:
        """Give the model's class for each pixel of an image, or None until it can tell."""
        with self._solving:
            if model := self._solved():
                return model.mask(self._backbone, self._features(image))
        return None

    def least_sure(self, closed: Container[int]) -> int | None:
        """Give the image without a mask that is best painted next, if any is left."""
        candidates = self._candidates(closed)
        with self._solving:
            model = self._solved()
        if not (model and (ready := [image for image in candidates if image in self._ready])):
            return next(iter(candidates), None)

        def margin(image: int) -> float:
            patches = self._backbone.split(numpy_ops, self._features(image))[0]
            leads = np.sort(np.diff(np.sort(model.scores(numpy_ops, patches)[0])[:, -2:])[:, 0])
            return float(leads[: max(1, round(_DOUBTFUL * len(leads)))].mean())

        return min(ready, key=margin)
