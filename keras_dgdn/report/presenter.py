"""How each kind of model is scored and shown."""

import abc
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dgdn_runtime import Prediction
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data import splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report.basis import Basis
from keras_dgdn.targets.target import Target
from keras_dgdn.trained_model import TrainedModel

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE


class Trained(NamedTuple):
    """What a run has to show.

    Attributes:
        served: The model's ONNX file, from which all scores and heat maps come.
        network: The same model in Keras, if it was trained by gradient steps.
        alone: Any second model that had no unlabeled images.
    """

    data: ImageSet
    model: TrainedModel
    served: Predictor
    network: "ImageVAE | None"
    alone: Predictor | None

    @property
    def drawing(self) -> "ImageVAE | None":
        """The model in Keras, if it models pixels and so can draw images."""
        return None if self.model.backbone else self.network


# Makes the predictions for the images that are to be scored, each with its id in the catalogue.
Predicting = Callable[[], Iterable[tuple[Prediction, int]]]


class Presenter(abc.ABC):
    """Scores the models of one kind of target.

    Attributes:
        no_estimate: What to say when nothing was held out.
    """

    no_estimate = splitting.NO_ESTIMATE

    def __init__(self, target: Target) -> None:
        self.target = target

    def remark(self, catalogue: Catalogue, data: ImageSet, options: Options) -> None:
        """Add to the catalogue's findings what `check` should say about this kind."""
        if not (data.validation or data.test or self.target.cross_validates(catalogue, options)):
            catalogue.notes.add("splits", self.no_estimate)

    @abc.abstractmethod
    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> Basis | None:
        """Add the scores and the `warnings` to a run's `metrics`, and write its report.

        A kind that has thresholds to choose from gives what `present` needs.
        """

    def present(
        self, basis: Basis, model: TrainedModel, metrics: dict[str, Any], report: Path
    ) -> None:
        """Do all of that which depends on the model's thresholds, without any image."""
        raise NotImplementedError

    @abc.abstractmethod
    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        """Give the lines that state a finished run's scores."""

    @abc.abstractmethod
    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        images: Sequence[int],
        predicting: Predicting,
        reporter: Reporter,
    ) -> dict[str, Any]:
        """Give the result of `evaluate` for the catalogue's images with these ids."""

    @abc.abstractmethod
    def describe(self, found: dict[str, Any]) -> str:
        """Put the result of `score` in words."""
