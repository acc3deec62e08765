"""Predicting for files, folders and arrays, with decoding ahead of inference."""

import abc
import collections
import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from dgdn_runtime import files
from dgdn_runtime.errors import InputError
from dgdn_runtime.metadata import Metadata

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The result for one image. What the model does not give is None.

    Attributes:
        file: The image's path, or None if it did not come from one.
        label: The most likely class's name.
        probability: That class's probability.
        probabilities: Every class's, in the order of `class_names`.
        code: The mean of the image's code.
        caption: The image's caption.
        novelty: Higher for images less like the training set, in an export that has it.
        novel: Whether that is above the threshold that training set.
        heat: A 2-D array that covers the whole image, higher where the evidence is: for the
            label, or for novelty in a model without classes.
    """

    file: str | None
    label: str | None
    probability: float | None
    probabilities: np.ndarray | None = dataclasses.field(repr=False, compare=False)
    code: np.ndarray = dataclasses.field(repr=False, compare=False)
    caption: str | None = None
    novelty: float | None = None
    novel: bool | None = None
    heat: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)


def ahead(
    function: Callable[[list[Item]], Result], items: Iterable[Item], size: int
) -> Iterator[Result]:
    """`function` of each batch of `items`, in order, worked out a few batches ahead on threads."""
    workers = min(os.cpu_count() or 1, 8)
    remaining = iter(items)
    with ThreadPoolExecutor(workers) as pool:
        pending: collections.deque[Any] = collections.deque()
        while batch := list(itertools.islice(remaining, size)):
            pending.append(pool.submit(function, batch))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _expand(images: Any) -> Iterator[Any]:
    single = _is_path(images) or isinstance(images, bytes) or hasattr(images, "read")
    for item in [images] if single else images:
        if _is_path(item) and os.path.isdir(item):
            yield from files.images_in(os.fspath(item))
        else:
            yield item


class Predictor(abc.ABC):
    """Everything about predicting but the network itself. It keeps no state between calls.

    Attributes:
        metadata: How images are read, and the classes or the words.
        has_novelty: Whether results have `novelty` and `novel`.
        has_heat: Whether results have `heat`.
        batch_size: How many images go through the network at once.
    """

    has_novelty = has_heat = False

    def __init__(self, metadata: Metadata) -> None:
        self.metadata = metadata
        self.batch_size = min(64, max(1, 2**21 // math.prod(self.image_shape)))

    @property
    def class_names(self) -> list[str]:
        """The classes, in the order of `probabilities`. Empty for a model without labels."""
        return list(self.metadata.class_names)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """The (height, width, channels) that the network takes."""
        return self.metadata.preprocessing.image_shape

    @abc.abstractmethod
    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """The network's outputs by name, for a batch of images that `read` gave."""

    def read(self, source: Any) -> np.ndarray:
        """The (height, width, channels) array that the network takes for a path, bytes or file."""
        return self.metadata.preprocessing.read(source)

    def _load(self, items: Sequence[Any]) -> list[tuple[str | None, np.ndarray | InputError]]:
        preprocessing = self.metadata.preprocessing
        loaded: list[tuple[str | None, np.ndarray | InputError]] = []
        for item in items:
            name = os.fspath(item) if _is_path(item) else None
            try:
                if isinstance(item, np.ndarray):
                    loaded.append((name, preprocessing.cast(preprocessing.check(item[None])[0])))
                else:
                    loaded.append((name, self.read(item)))
            except InputError as error:
                loaded.append((name, error))
        return loaded

    def _results(self, names: Sequence[str | None], batch: np.ndarray) -> Iterator[Prediction]:
        outputs = self.run(batch)
        for i, name in enumerate(names):
            found: dict[str, Any] = dict.fromkeys(["label", "probability", "probabilities"])
            if "probabilities" in outputs:
                row = outputs["probabilities"][i]
                label = self.metadata.class_names[row.argmax()]
                found.update(label=label, probability=float(row.max()), probabilities=row)
            if "tokens" in outputs:
                found.update(caption=self.metadata.sentence(outputs["tokens"][i]))
            if "novelty" in outputs:
                found.update(novelty=float(outputs["novelty"][i]), novel=bool(outputs["novel"][i]))
            if "heat" in outputs:
                found.update(heat=outputs["heat"][i])
            yield Prediction(name, code=outputs["code"][i], **found)

    def stream(
        self, images: Any, *, on_error: Callable[[InputError], object] | None = None
    ) -> Iterator[Prediction]:
        """Yield a `Prediction` for each image, in order, in memory that does not grow.

        Args:
            images: A file, a folder, a file's bytes, or any iterable of these; or an array.
            on_error: Called for each unreadable image, which is then skipped. Without it, the
                first such image raises `InputError`.
        """
        preprocessing, size = self.metadata.preprocessing, self.batch_size
        if isinstance(images, np.ndarray):
            array = preprocessing.check(
                images[None] if images.shape == self.image_shape else images
            )
            for start in range(0, len(array), size):
                batch = preprocessing.cast(array[start : start + size])
                yield from self._results([None] * len(batch), batch)
            return
        for loaded in ahead(self._load, _expand(images), size):
            names, arrays = [], []
            for name, outcome in loaded:
                if not isinstance(outcome, InputError):
                    names.append(name)
                    arrays.append(outcome)
                elif on_error is None:
                    raise outcome
                else:
                    on_error(outcome)
            if arrays:
                yield from self._results(names, np.stack(arrays))

    def predict(self, images: Any) -> list[Prediction]:
        """A `Prediction` for each image. It takes what `stream` takes."""
        return list(self.stream(images))
