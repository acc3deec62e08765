"""A model in closed form, which answers, saves and exports without Keras."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.rule import Rule
from keras_dgdn.features import keys
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.judging import calibration
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.learning import describing
from keras_dgdn.learning.closed_form import ClosedForm, LinearWeights
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.trained_model import Answerer

if TYPE_CHECKING:
    import onnx


class SolvedModel:
    """A `TrainedModel`, and with classes a `TrainedClassifier`.

    Args:
        config: The config of the `LabeledVAE` or `ImageVAE` that its file opens as in Keras.
        backbone: The frozen network.
        scale: How images are read.
        form: What is computed from the backbone's features.
    """

    is_traced, usual_draws = False, 0

    def __init__(
        self,
        config: dict[str, Any],
        backbone: PatchBackbone,
        scale: Preprocessing,
        form: ClosedForm,
    ) -> None:
        self.config, self.backbone, self.scale, self.form = config, backbone, scale, form
        self.seed, self.novelty_threshold = config["seed"], 0.0
        self.decider = Decider(config.get("multi_label", False), self._flag_above)
        # In the run that solved it: the weights that answered for a training row that was hidden.
        self.weights_without: Callable[[int], LinearWeights] | None = None
        # Likewise, if it has a density of good images: what that made of the training images.
        self.described: describing.Described | None = None

    def _flag_above(self, threshold: float) -> None:
        self.novelty_threshold = float(np.float32(threshold))

    @property
    def usual_novelty(self) -> bool:
        """Whether an export has novelty unasked: in a classifier, or if its threshold was set."""
        return bool(self.form.linear or (self.decider.rule or Rule()).false_alarms)

    @property
    def temperature(self) -> float:
        """What the logits are divided by."""
        return float(self.form.temperature)

    def metadata(self) -> Metadata:
        """Give what an export says about itself."""
        names, normal = tuple(self.config.get("classes", ())), self.config["normal_class"]
        above = None if names else self.novelty_threshold
        about = Metadata(self.scale, names, normal_class=normal, defects_above=above)
        return self.decider.stating(about)

    def logits(self, x: Any) -> np.ndarray:
        """Give the classes' logits for some pixels, before the temperature."""
        features = open_cache(self.backbone, self.scale).on_demand(x)
        return self.form.logits(numpy_ops, describing.descriptions(self.form.density, features))

    def held_out_heat(self, row: int, pixels: np.ndarray, chosen: np.ndarray) -> np.ndarray | None:
        """Give a training image's heat for the `chosen` classes, from the fold that hid it."""
        if self.weights_without is None or max(self.form.grid) == 1:
            return None
        features = open_cache(self.backbone, self.scale).read(pixels[None])
        places = self.form.density.places(numpy_ops, features)
        return self.weights_without(row).heat(numpy_ops, places, chosen).reshape(self.form.grid)

    def calibrate_on(self, held_out: HeldOut) -> None:
        """Fit the temperature to answers whose `probabilities` are such logits, and keep them."""
        temperature = np.float32(calibration.fit_temperature(held_out))
        self.form = dataclasses.replace(self.form, temperature=temperature)
        self.decider.keep(calibration.tempered(held_out, self.temperature))

    def for_export(self) -> "SolvedModel":
        """Give the model itself, which needs no other form to be exported."""
        return self

    def _deciding(self, novelty: bool) -> tuple[Rule, float | None]:
        return self.decider.rule or Rule(), self.novelty_threshold if novelty else None

    def answerer(self, **settings: Any) -> Answerer:
        """Give the function from features to outputs. Of the settings, only `novelty` counts."""
        deciding = self._deciding(settings.get("novelty", False))
        return lambda features: self.form.outputs(numpy_ops, features, *deciding)

    def graph(self, **settings: Any) -> "onnx.ModelProto":
        """Give the function of `answerer` as a graph, which is whole once it has been finished."""
        from keras_dgdn.tracing.graph_ops import GraphOps

        ops, deciding = GraphOps("solved/"), self._deciding(settings.get("novelty", False))
        features = ops.input(keys.FEATURES, (self.backbone.size,))
        about, shown = self.metadata(), None
        if (count := len(about.class_names)) and not about.multi_label:
            # The map follows the export's `label`, and so any thresholds that the file gets later.
            label, values = ops.input("label", (), "int64"), np.array([0, 1]) - 1 / count
            shown = ops.node("OneHot", [label, np.int64(count), values], (1, count))
        return ops.model(self.form.outputs(ops, features, *deciding, shown))

    def save(self, filepath: Any) -> None:
        """Write a `.keras` file."""
        from keras_dgdn.solved import files

        files.write(self, filepath)
