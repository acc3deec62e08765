"""Checking the captions that a user passes, and laying them out as rows of numbers."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.text import vocabulary, words

_NAMED = 10


def _as_list(entry: Any) -> list[Any]:
    if entry is None or isinstance(entry, str | bytes):
        return [entry] if entry else []
    return list(entry) if isinstance(entry, Iterable) else [entry]


def check_captions(captions: Any, images: int, padded: bool = False) -> np.ndarray:
    """An array that holds each image's usable captions as a list. A warning names the others.

    With `padded`, as in a dataset's batch, an empty string only fills a place.
    """
    expected = f"Expected a list of strings for each of the {images} images, empty if it has none."
    if hasattr(captions, "to_list"):  # A ragged tensor, or a column of a table.
        captions = captions.to_list()
    elif hasattr(captions, "numpy"):
        captions = captions.numpy()
    if isinstance(captions, str | dict) or not isinstance(captions, Iterable):
        found = "none" if captions is None else f"a {type(captions).__name__}"
        raise InputError(f"{expected} Found {found}.")
    entries = [_as_list(entry) for entry in captions]
    if len(entries) != images:
        raise InputError(f"{expected} Found {len(entries)} entries.")
    checked, faults = np.empty(images, object), []
    for image, entry in enumerate(entries):
        checked[image] = []
        for each in entry:
            if not isinstance(each, str | bytes):
                raise InputError(f"{expected} Found {each!r:.60} for image {image}.")
            text = each.decode(errors="replace") if isinstance(each, bytes) else str(each)
            if not (fault := words.fault(text)):
                checked[image].append(text)
            elif text or not padded:
                faults.append(f"Skipped a caption of image {image}, which {fault}.")
    if faults:
        more = [f"And {len(faults) - _NAMED:,} more."] * (len(faults) > _NAMED)
        warnings.warn("\n".join(faults[:_NAMED] + more), stacklevel=4)
    return checked


def require_some(captions: Sequence[str]) -> None:
    """Refuse a training set in which nothing is captioned."""
    if not captions:
        raise InputError(
            "Expected at least one captioned image. Found none. An ImageVAE trains on images alone."
        )


class CaptionRows:
    """Gives each image a row of `length` numbers: one of its captions, or as many as fit.

    Captions that follow each other in a row leave no padding to compute on. The last is cut off
    where the row ends, which favours no word, since it depends only on the words before.
    """

    def __init__(
        self, captions: np.ndarray, words: Sequence[str], length: int, pack: bool, seed: int
    ) -> None:
        encoded = iter(vocabulary.encode([text for each in captions for text in each], words))
        self.encoded = [[next(encoded) for _ in each] for each in captions]
        self.length, self.pack, self.seed = length, pack, seed

    def __call__(self, images: np.ndarray, step: int) -> np.ndarray:
        """The rows of these images, which depend on nothing but the seed and the step."""
        random = np.random.default_rng([self.seed, step])
        rows = np.full((len(images), self.length), UNLABELED, "int32")
        for row, image in zip(rows, images, strict=True):
            if own := self.encoded[image]:
                order = random.permutation(len(own))[: None if self.pack else 1]
                numbers = np.concatenate([own[i] for i in order])[: self.length]
                row[: len(numbers)] = numbers
        return rows
