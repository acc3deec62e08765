"""What a run asks of the way in which it gets its model."""

import abc
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dgdn_runtime.predictor import Predictor
from keras_dgdn.data import known
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.kinds import Kind
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.trained_model import TrainedClassifier, TrainedModel

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE

# A network is trained this many more times to cross-validate it.
NETWORK_FOLDS = 3


class Checkpoints(NamedTuple):
    """The files in which an unfinished run keeps its work: one for each model that it trains."""

    main: Path
    comparison: Path
    teacher: Path
    folds: list[Path]


class Learned(NamedTuple):
    """A model, whose thresholds are still to be set.

    Attributes:
        record: The keys of `metrics.json` that describe its training.
        network: The same model in Keras, if it was trained by gradient steps.
        alone: Any second model that had no unlabeled images.
    """

    model: TrainedModel
    record: dict[str, Any]
    network: "ImageVAE | None" = None
    alone: Predictor | None = None

    @classmethod
    def without_steps(
        cls, model: TrainedModel, seconds: float, alone: Predictor | None = None
    ) -> "Learned":
        """Give the result for a model that was solved in closed form."""
        record: dict[str, Any] = {
            "architecture": None,
            "steps": 0,
            "kept_step": 0,
            "history": {"step": []},
        }
        return cls(model, record | {"seconds": round(seconds, 1)}, None, alone)


class Trainer(abc.ABC):
    """Reads a run's images as it is made, and refuses what cannot be learned from them."""

    catalogue: Catalogue
    kind: Kind
    options: Options
    reporter: Reporter
    data: ImageSet
    # The images that an earlier model learned from, which this one starts from or is taught by.
    inherited: Container[str] = ()

    @abc.abstractmethod
    def prepare(self) -> dict[str, Any]:
        """Build the untrained model, and give what must be the same for a stopped run to go on."""

    @abc.abstractmethod
    def introduce(self) -> str:
        """Say what is about to be trained."""

    @abc.abstractmethod
    def train(self, checkpoints: Checkpoints) -> Learned:
        """Train the model, from any of these checkpoints that exist."""

    @property
    def given(self) -> ImageSet:
        """All the images, of which the `data` may be a sample."""
        return self.data

    def learned_rows(self) -> np.ndarray:
        """Give the `given` images whose answers the model has been told, and their relatives.

        A model of what is normal has been told that all its training images are.
        """
        train = self.given.train
        taught = (train.y != UNLABELED) | self.kind.target.always_novelty
        if self.inherited:
            taught |= np.array([name in self.inherited for name in train.files])
        return known.with_relatives(taught, train.files.grouping().units)

    def scored(self) -> ImageSet:
        """Give the data as a presenter scores it."""
        return self.data

    def judge(self, served: Predictor, export: Path) -> dict[str, Any]:
        """Give any keys of `metrics.json` that only this trainer can work out from the export."""
        return {}

    def warnings(self) -> list[str]:
        """Give any warnings of its own."""
        return []

    def _size(self) -> str:
        return f"{len(self.data.train.y):,} images of {'×'.join(map(str, self.data.image_shape))}"


def validation_logits(model: TrainedClassifier, data: ImageSet) -> HeldOut | None:
    """Give a classifier's logits for the labeled validation images, with those images' groups."""
    if not (split := data.validation) or not len(rows := split.labeled()):
        return None
    units = split.files.subset(rows).grouping().units
    return HeldOut(split.in_chunks(model.logits, rows), split.labels[rows], units, rows, VALIDATION)
