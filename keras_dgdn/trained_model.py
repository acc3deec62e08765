"""What a run, a report and an export need of a model, whether it is in Keras or in closed form."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from dgdn_runtime.metadata import Metadata
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import HeldOut

if TYPE_CHECKING:
    import onnx

# From a batch to a model's outputs, under the names that an export gives them.
Answerer = Callable[[np.ndarray], dict[str, np.ndarray]]


class Exportable(Protocol):
    """A model that can become an ONNX file. Its `settings` are the keywords of its `export`."""

    @property
    def backbone(self) -> Backbone | None:
        """The frozen network in front of the model, if it has one."""

    @property
    def is_traced(self) -> bool:
        """Whether `graph` needs TensorFlow."""

    def metadata(self) -> Metadata:
        """Give what an export says about itself."""

    def answerer(self, **settings: Any) -> Answerer:
        """Give the function that answers for pixels or, on a backbone, for their features."""

    def graph(self, **settings: Any) -> "onnx.ModelProto":
        """Give the function of `answerer` as a graph."""

    def save(self, filepath: Any) -> None:
        """Write a `.keras` file."""


class TrainedModel(Exportable, Protocol):
    """A model of any kind that a run gives."""

    decider: Decider
    seed: int

    def for_export(self) -> Exportable:
        """Give the model in the form that is exported."""

    @property
    def usual_novelty(self) -> bool:
        """Whether an export has novelty unasked."""

    @property
    def usual_draws(self) -> int:
        """How many draws an export averages unasked."""

    @property
    def novelty_threshold(self) -> float:
        """The score above which an image is novel."""


@runtime_checkable
class TrainedClassifier(TrainedModel, Protocol):
    """A model with classes."""

    @property
    def temperature(self) -> float:
        """What the logits are divided by."""

    def logits(self, x: Any) -> np.ndarray:
        """Give the classes' logits for some pixels, before the temperature."""

    def calibrate_on(self, held_out: HeldOut) -> None:
        """Fit the temperature to answers whose `probabilities` are such logits, and keep them."""
