"""What every task does: check its data, build its model, and score and report on it."""

import abc
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data import reading, splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import Grouping, ImageSet, Split
from keras_dgdn.data.source import Source
from keras_dgdn.judging.promises import Promises
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs.request import Request
from keras_dgdn.training import sizing
from keras_dgdn.training.recipes import Recipe


class Trained(NamedTuple):
    """A run's data and model. `alone` is any model that had no unlabeled images."""

    data: ImageSet
    model: Any
    served: Predictor
    alone: Predictor | None


class Known(NamedTuple):
    """An image to score: its id in the catalogue, and its class number there."""

    image: int
    number: int


Answers = Callable[[], Iterable[tuple[Prediction, Known]]]


def novelty_images(data: ImageSet, request: Request) -> int:
    """At most how many images will set the threshold of novelty."""
    return max(
        len(data.train.y) // (1 if request.solved else 5),
        len(data.validation.y) if data.validation and not request.solved else 0,
    )


class Task(abc.ABC):
    """A task holds no state. Only `build` and `conclude` need Keras.

    Attributes:
        targets: The word for what the user gives beside the images.
        model_is: How a message describes this task's model, after "a model".
        no_estimate: What to say when nothing was held out.
        exports_novelty: Whether a run's ONNX file always gives novelty.
    """

    targets = "labels"
    model_is: str
    no_estimate = splitting.NO_ESTIMATE
    exports_novelty = False

    def check_options(self, request: Request) -> None:
        """Refuse the flags of other tasks."""
        if request.cell or request.two_step:
            raise InputError("Expected captions with --cell or --two-step. Found none.")

    def cross_validates(self, catalogue: Catalogue, request: Request) -> bool:
        """Whether every label is trained on, and is also hidden in turn to judge the model."""
        if request.cross_validate:
            raise InputError("Expected labels of two or more classes for --cross-validate.")
        return False

    def require_enough(self, data: ImageSet, request: Request, grouping: Grouping | None) -> None:
        """Refuse promises that the data cannot back. A `grouping` is that of cross-validation."""
        request.promises.require_no_classes()
        request.promises.require_images(np.arange(novelty_images(data, request)))

    def decide(self, model: Any, data: ImageSet, promises: Promises) -> list[str]:
        """Set the model's thresholds. If that fails, the run goes on with these warnings."""
        try:
            model.decider.promise(promises, model.metadata().class_names)
        except InputError as error:
            return [f"No threshold was set. {error}"]
        return []

    def search_options(self, **options: Any) -> dict[str, Any]:
        """Those options of a caption's search that were given. Other tasks refuse them."""
        if given := [name for name, value in options.items() if value is not None]:
            raise InputError(f"Expected a model with captions for --{min(given)}.")
        return {}

    def hold_out(self, catalogue: Catalogue, request: Request, trained_on: Container[str]) -> None:
        """Choose the validation images, apart from those named in `trained_on`."""
        splitting.hold_out(catalogue, request.validation, request.seed, trained_on)

    def read(
        self, catalogue: Catalogue, request: Request, trained_on: Container[str] = (), **others: Any
    ) -> ImageSet:
        """The images in their splits. The other arguments are those of `reading.prepare`."""
        return reading.prepare(
            catalogue,
            request.resizing,
            hold_out=lambda: self.hold_out(catalogue, request, trained_on),
            unlabeled_validation=self.exports_novelty,
            **others,
        )

    def for_fit(self, data: ImageSet) -> ImageSet:
        """The part of the data that `fit` is given."""
        return data

    def keeps_best(self, model: Any, data: ImageSet) -> bool:
        """Whether the run ends on the weights that validated best, and not on the last."""
        return True

    def remark(self, catalogue: Catalogue, data: ImageSet, request: Request) -> None:
        """Add to the catalogue's findings what `check` should say about this task."""
        if not (data.validation or data.test or self.cross_validates(catalogue, request)):
            catalogue.notes.add("splits", self.no_estimate)

    def default_recipe(self, backbone: bool) -> Recipe:
        """The recipe of a model that is given none."""
        return Recipe.default(backbone=backbone)

    def steps(self, model: Any, data: ImageSet) -> int:
        """The length of a run that is given none."""
        if not model.modelled.has_pixels:
            return int(model.recipe.steps)
        return sizing.steps(len(data.train.y), model.usual_batch_size, model.recipe.steps)

    def scored_rows(self, split: Split) -> np.ndarray:
        """The rows of a held-out split that `conclude` scores."""
        return split.labeled()

    @abc.abstractmethod
    def refusal(self, data: ImageSet) -> str | None:
        """Why this task's model cannot be trained on `data`, or None if it can."""

    @abc.abstractmethod
    def introduce(self, data: ImageSet) -> str:
        """A sentence on what the training images come with."""

    @abc.abstractmethod
    def build(self, data: ImageSet, keywords: dict[str, Any], earlier: Any) -> Any:
        """The untrained model, from the weights of `earlier` if that is not None."""

    @abc.abstractmethod
    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        """Add the scores and the `warnings` to `metrics`, and write the report."""

    @abc.abstractmethod
    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        """The lines that give a finished run's scores."""

    @abc.abstractmethod
    def catalogue_to_score(self, source: Source, name: str) -> Catalogue:
        """The images in `source`, if they have what the model called `name` is scored against."""

    @abc.abstractmethod
    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        known: Sequence[Known],
        answers: Answers,
        reporter: Reporter,
    ) -> dict[str, Any]:
        """The result of `evaluate`. Calling `answers` makes the predictions for the `known`."""

    @abc.abstractmethod
    def describe(self, found: dict[str, Any]) -> str:
        """That result in words."""
