"""What every kind of target says about its data."""

import abc
from collections.abc import Container
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data import reading, resolution, splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet, Split, untracked
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.source import Source
from keras_dgdn.options import Options


class Target(abc.ABC):
    """A target holds no state.

    Attributes:
        name: The `kind` that a run stores.
        word: The word for one of the things that the user gives beside the images.
        model_is: How a message describes this kind's model, after "a model".
        has_classes: Whether its model gives probabilities for classes.
        always_novelty: Whether a run's ONNX file always gives novelty.
    """

    name: str
    word = "label"
    model_is: str
    has_classes = always_novelty = False

    def check_options(self, options: Options) -> None:
        """Refuse the flags of other kinds."""
        if options.cell or options.two_step:
            raise InputError("Expected captions with --cell or --two-step. Found none.")

    def search_options(self, **options: Any) -> dict[str, Any]:
        """Give those options of a caption's search that are not None. Other kinds refuse them."""
        if given := [name for name, value in options.items() if value is not None]:
            raise InputError(f"Expected a model with captions for --{min(given)}.")
        return {}

    def cross_validates(self, catalogue: Catalogue, options: Options) -> bool:
        """Say whether every label is trained on, and is also hidden in turn to judge the model."""
        if options.cross_validate is not None and not options.resumes_older_run:
            raise InputError("Expected labels of two or more classes for --cross-validate.")
        return False

    def hold_out(self, catalogue: Catalogue, options: Options, trained_on: Container[str]) -> None:
        """Choose the validation images, apart from those named in `trained_on`."""
        if not self.cross_validates(catalogue, options):
            splitting.hold_out(catalogue, options.validation, options.seed, trained_on)

    def read(
        self, catalogue: Catalogue, options: Options, trained_on: Container[str] = (), **others: Any
    ) -> ImageSet:
        """Read the images in their splits. The other arguments are those of `reading.prepare`."""
        data = reading.prepare(
            catalogue,
            Resizing.of(options),
            hold_out=lambda: self.hold_out(catalogue, options, trained_on),
            unlabeled_validation=self.always_novelty,
            resumes_older_run=options.resumes_older_run,
            **others,
        )
        if options.validation is not None and not (options.resumes_older_run or self.refusal(data)):
            asked, given = bool(options.validation), f"--validation {options.validation:g}"
            refuse_idle(data.validation and not asked, given, "for data with a validation split")
            too_few = "where that share is less than one image, or one group, of each class"
            refuse_idle(asked and not data.validation, given, too_few)
        track = others.get("track", untracked)
        return resolution.chosen(catalogue, data, self.good_rows(data), options, track)

    def good_rows(self, data: ImageSet) -> np.ndarray:
        """Give the training images that show a good part, if the model is to inspect parts."""
        return np.zeros(0, int)

    def for_fit(self, data: ImageSet) -> ImageSet:
        """Give the part of the data that a model may learn from and be validated on."""
        return data

    def scored_rows(self, split: Split) -> np.ndarray:
        """Give the rows of a held-out split that a run scores."""
        return split.labeled()

    def catalogue_to_score(self, source: Source, name: str) -> Catalogue:
        """List the images, if they have what the model called `name` is scored against."""
        if (catalogue := source.catalogue()).has_captions:
            raise InputError(f"Expected labels to score {name} on. Found captions: pass --labels.")
        return catalogue

    @abc.abstractmethod
    def refusal(self, data: ImageSet) -> str | None:
        """Say why this kind's model cannot be trained on `data`, or give None if it can."""

    @abc.abstractmethod
    def introduce(self, data: ImageSet) -> str:
        """Say in a sentence what the training images come with."""
