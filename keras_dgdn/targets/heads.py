"""The targets of models that are one formula on a backbone: a number for each image, or a mask."""

import abc
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data import outlines
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet, Split
from keras_dgdn.data.source import Source
from keras_dgdn.options import NETWORK, PROMISES, Options, flag
from keras_dgdn.targets.target import Target

LEAST_NUMBERS = 5
_OF_OTHERS = (*NETWORK, *PROMISES, "steps", "minutes", "start_from", "compare", "validation")


class HeadTarget(Target):
    """Such a model is always solved on a backbone, and judged by cross-validation.

    Attributes:
        given_by: The flag that gives this target.
    """

    given_by: str

    def check_options(self, options: Options) -> None:
        for name in options.given(*_OF_OTHERS):
            refuse_idle(getattr(options, name) != "default", flag(name), f"with {self.given_by}")
        if options.backbone == "none" or options.cross_validate is False:
            raise InputError(f"Expected a backbone, and cross-validation, with {self.given_by}.")

    def cross_validates(self, catalogue: Catalogue, options: Options) -> bool:
        return True

    def catalogue_to_score(self, source: Source, name: str) -> Catalogue:
        if (catalogue := source.catalogue()).target != self.name:
            raise InputError(f"Expected {self.given_by} to score {name} by. Found none.")
        return catalogue

    def introduce(self, data: ImageSet) -> str:
        return f"{len(data.train.labeled()):,} of them have a {self.word}."

    @abc.abstractmethod
    def truth(self, split: Split, row: int) -> Any:
        """Give what is known of an image, as its model is to give it."""


class Numbers(HeadTarget):
    """The target of `--number-column`."""

    name, word, model_is = "numbers", "number", "of numbers"
    given_by = "--number-column"

    def truth(self, split: Split, row: int) -> float:
        catalogue, image = split.files.entry(row)
        return float(catalogue.one("SELECT label FROM images WHERE id = ?", image))

    def refusal(self, data: ImageSet) -> str | None:
        values = [self.truth(data.train, row) for row in data.train.labeled()]
        if len(values) >= LEAST_NUMBERS and len(set(values)) > 1:
            return None
        return (
            f"Expected at least {LEAST_NUMBERS} training images with a number, and not all with "
            f"the same. Found {len(values):,}, with {len(set(values)):,} different numbers."
        )


class Outlines(HeadTarget):
    """The target of `--masks`."""

    name, word, model_is = "masks", "mask", "of outlines"
    given_by = "--masks"

    def truth(self, split: Split, row: int) -> Any:
        catalogue, image = split.files.entry(row)
        return outlines.resized(
            catalogue.masks.of(image, catalogue.target_names), split.x.shape[1:]
        )

    def refusal(self, data: ImageSet) -> str | None:
        if not len(data.train.labeled()):
            return (
                f"Expected masks. Found {len(data.train.y):,} images to train on, and none has one."
            )
        if len(data.train.files.entry(0)[0].target_names) < 2:
            return "Expected masks that mark some class. Found only 0, which stands for none."
        return None
