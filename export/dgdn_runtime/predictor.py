"""Predicting for files, folders and arrays, with decoding ahead of inference."""

import abc
import collections
import dataclasses
import itertools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from dgdn_runtime import decoding, files, masks, regions
from dgdn_runtime.errors import InputError, ModelError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.regions import Region
from dgdn_runtime.rule import Rule
from dgdn_runtime.terminal import printable
from dgdn_runtime.usual import either

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Loaded(NamedTuple):
    """An image's path if it has one, its pixels as the model takes them, and its own size."""

    file: str | None
    pixels: np.ndarray
    size: tuple[int, int]
    has_more_frames: bool = False


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The result for one image. What the model does not give is None.

    Attributes:
        file: The image's path, or None if it did not come from one.
        label: The most likely class's name, unless a threshold or a rare class's weight gives
            another.
        probability: That class's probability.
        probabilities: Every class's, in the order of `class_names`.
        code: The mean of the image's code.
        caption: The image's caption.
        novelty: Higher for images less like the training set, in an export that has it.
        novel: Whether that is above the threshold that training set.
        heat: A 2-D array that covers the whole image, higher where the evidence is: for the
            label, or for novelty in a model without classes.
        sure: Whether a classifier's answer may be taken without a person: it is likely enough,
            and the image is not novel.
        labels: In a multi-label model, every class that applies, the most likely first. `label` is
            then the most likely class, even if none applies.
        regions: In a model that inspects parts, each defect, the strongest first. The list is empty
            for an image that passes. In a model of outlines, each connected piece of each class.
        drifted: Whether the image as a whole is unlike the training images, and not only a few of
            its places.
        mask: In a model of outlines, each pixel's class number, at the file's size. 0 is none.
        value: In a model of numbers, the image's number.
        interval: The low and the high end, between which the true number lies nine times in ten.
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
    sure: bool | None = None
    labels: list[str] | None = None
    regions: list[Region] | None = None
    drifted: bool | None = None
    mask: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)
    value: float | None = None
    interval: tuple[float, float] | None = None

    def as_json(self, fields: Iterable[str]) -> dict[str, Any]:
        """Give these fields in a form that JSON can hold."""
        found = {field: getattr(self, field) for field in fields}
        if found.get("regions"):
            found["regions"] = list(map(dataclasses.asdict, found["regions"]))
        return found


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


def _is_file(item: Any) -> bool:
    return _is_path(item) or isinstance(item, bytes | Image.Image) or hasattr(item, "read")


def _expand(images: Any) -> Iterator[Any]:
    single = _is_file(images) or not isinstance(images, Iterable)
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
    name = "The model"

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

    @property
    def has_regions(self) -> bool:
        """Whether results have `regions`."""
        about = self.metadata
        inspects = about.normal_class if about.class_names else about.defects_above is not None
        return bool((inspects and self.has_heat) or about.outline_names)

    @property
    def fields(self) -> list[str]:
        """The fields of a result that a line of `dgdn predict` has."""
        about, rule = self.metadata, self.metadata.rule
        judges = bool(about.class_names and rule and (self.has_novelty or rule.doubts))
        return [
            "file",
            *["label", "probability"] * bool(about.class_names),
            *["labels"] * about.multi_label,
            *["caption"] * bool(about.vocabulary),
            *["value", "interval"] * bool(about.number_names),
            *["novelty", "novel"] * self.has_novelty,
            *["sure"] * (judges or bool(about.usual_pixels)),
            *["regions"] * self.has_regions,
        ]

    @abc.abstractmethod
    def compute(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """What `run` gives, before it is checked."""

    def _fault(self, outputs: dict[str, np.ndarray], count: int) -> str | None:
        about = self.metadata
        wanted: dict[str, tuple[int, ...]] = {"code": (count, -1)}
        if about.class_names or "probabilities" in outputs:
            wanted["probabilities"] = (count, len(about.class_names))
        wanted |= {"tokens": (count, -1)} if about.vocabulary else {}
        wanted |= dict.fromkeys(["novelty", "novel"] * self.has_novelty, (count,))
        wanted |= {"value": (count,), "interval": (count, 2)} if about.number_names else {}
        wanted |= (
            {"shares": (count, len(about.outline_names), -1, -1)} if about.outline_names else {}
        )
        for name, shape in wanted.items():
            found = outputs[name].shape if name in outputs else ()
            if len(found) != len(shape) or any(map(lambda a, b: a not in (-1, b), shape, found)):
                return f"its output `{name}` does not fit its metadata"
        tokens = outputs.get("tokens")
        if tokens is not None and not 0 <= tokens.min() <= tokens.max() < len(about.vocabulary):
            return "it gives words that its vocabulary lacks"
        if broken := [name for name, values in outputs.items() if not np.isfinite(values).all()]:
            return f"its output `{broken[0]}` is not a number"
        return None

    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """The network's outputs by name, for a batch of images that `read` gave."""
        outputs = self.compute(batch)
        if fault := self._fault(outputs, len(batch)):
            raise ModelError(f"{self.name} is damaged: {fault}. Copy or export it again.")
        return outputs

    def unusual(self, batch: np.ndarray) -> np.ndarray | None:
        """Say which images' pixels are unlike the training images', if the model knows those."""
        limits = self.metadata.usual_pixels
        return limits.outside(batch, self.metadata.preprocessing) if limits else None

    def read(self, source: Any) -> np.ndarray:
        """The (height, width, channels) array that the network takes for a path, bytes or file."""
        return self.metadata.preprocessing.read(source)

    def _load_one(self, item: Any) -> _Loaded:
        scale, size = self.metadata.preprocessing, self.image_shape[1::-1]
        if not _is_file(item):
            return _Loaded(None, scale.cast(scale.check([item])[0]), size)
        item = item.read() if hasattr(item, "read") and not item.seekable() else item
        if self.has_regions:
            size = decoding.inspect(item, scale.reader)[1::-1]
        more = decoding.extent(item, scale.image_shape, scale.reader).frames > 1
        return _Loaded(os.fspath(item) if _is_path(item) else None, self.read(item), size, more)

    def _load(self, items: Sequence[Any]) -> list[_Loaded | InputError]:
        loaded: list[_Loaded | InputError] = []
        for item in items:
            try:
                loaded.append(self._load_one(item))
            except InputError as error:
                loaded.append(error)
        return loaded

    def regions_in(self, result: Prediction, size: tuple[int, int]) -> list[Region] | None:
        """Outline a result's defects, for an image of this width and height."""
        if not self.has_regions or result.heat is None:
            return None
        about, label = self.metadata, result.label or regions.DEFECT
        if not (result.novel if result.label is None else label != about.normal_class):
            return []
        places = about.preprocessing.region
        return regions.find(result.heat, label, about.defects_above, size, places)

    def _classes(self, row: np.ndarray, chosen: np.ndarray) -> dict[str, Any]:
        names, first, labels = self.metadata.class_names, chosen, None
        if self.metadata.multi_label:
            order = np.argsort(-row, kind="stable")
            first, labels = order[0], [names[number] for number in order if chosen[number]]
        found = {"label": names[first], "probability": float(row[first]), "probabilities": row}
        return found | {"labels": labels}

    def _of_loaded(self, loaded: Sequence[_Loaded]) -> Iterator[Prediction]:
        names, arrays, sizes, _ = zip(*loaded, strict=True)
        return self._results(names, np.stack(arrays), sizes)

    def _results(
        self, names: Sequence[str | None], batch: np.ndarray, sizes: Sequence[tuple[int, int]]
    ) -> Iterator[Prediction]:
        outputs, rule = self.run(batch), self.metadata.rule
        if (rows := outputs.get("probabilities")) is not None:
            chosen = (rule or Rule()).choose(rows)
            strange = either(outputs.get("novel"), self.unusual(batch))
            sure = rule.sure(rows, strange) if rule else None
        for i, (name, size) in enumerate(zip(names, sizes, strict=True)):
            found: dict[str, Any] = dict.fromkeys(["label", "probability", "probabilities"])
            if rows is not None:
                found.update(self._classes(rows[i], chosen[i]))
                found["sure"] = None if sure is None else bool(sure[i])
            if "tokens" in outputs:
                found.update(caption=self.metadata.sentence(outputs["tokens"][i]))
            if "novelty" in outputs:
                found.update(novelty=float(outputs["novelty"][i]), novel=bool(outputs["novel"][i]))
            if "heat" in outputs:
                found.update(heat=outputs["heat"][i])
            if "drift" in outputs:
                found.update(drifted=bool(outputs["drift"][i] > 1))
            if "value" in outputs:
                found.update(
                    value=float(outputs["value"][i]),
                    interval=tuple(outputs["interval"][i].tolist()),
                )
            if "shares" in outputs:
                about = self.metadata
                shares = masks.without_specks(outputs["shares"][i], about.least_areas)
                found["mask"] = masks.at_size(shares, size, about.preprocessing.region)
                found["regions"] = masks.regions(found["mask"], shares, about.outline_names)
            result = Prediction(name, code=outputs["code"][i], **found)
            outlined = self.regions_in(result, size)
            yield result if outlined is None else dataclasses.replace(result, regions=outlined)

    def answer(self, image: Any) -> Prediction:
        """Give the result for one file or array, on this thread alone."""
        return next(self._of_loaded([self._load_one(image)]))

    def stream(
        self, images: Any, *, on_error: Callable[[InputError], object] | None = None
    ) -> Iterator[Prediction]:
        """Yield a `Prediction` for each image, in order, in memory that does not grow.

        Args:
            images: A file, a folder, a file's bytes, a Pillow image, or any iterable of these; or
                an array.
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
                sizes = [self.image_shape[1::-1]] * len(batch)
                yield from self._results([None] * len(batch), batch, sizes)
            return
        paged, example = 0, ""
        for loaded in ahead(self._load, _expand(images), size):
            readable = []
            for outcome in loaded:
                if not isinstance(outcome, InputError):
                    readable.append(outcome)
                    if outcome.has_more_frames:
                        paged, example = paged + 1, f", such as {outcome.file}" * bool(outcome.file)
                elif on_error is None:
                    raise outcome
                else:
                    on_error(outcome)
            if readable:
                yield from self._of_loaded(readable)
        if paged:
            note = f"Files with several pages or frames give the first: {paged:,}{example}."
            warnings.warn(printable(note), stacklevel=2)

    def predict(self, images: Any) -> list[Prediction]:
        """A `Prediction` for each image. It takes what `stream` takes."""
        return list(self.stream(images))
