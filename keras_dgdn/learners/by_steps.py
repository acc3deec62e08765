"""Training a run's DGDN by gradient steps: from scratch, from a model, or on a backbone."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_dgdn.data.images import ImageSet
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.judging import calibration, health
from keras_dgdn.judging.cross_validation import cross_validate
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learners import approach
from keras_dgdn.learners.supervised import Supervised
from keras_dgdn.learners.trainer import NETWORK_FOLDS, Checkpoints, Learned, validation_logits
from keras_dgdn.model_predictor import ModelPredictor
from keras_dgdn.models import architectures
from keras_dgdn.options import NETWORK
from keras_dgdn.starting_keras import start_keras
from keras_dgdn.training import sizing

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE
    from keras_dgdn.training.checkpoints import KeepBest


class NetworkLearner:
    """A `Learner` that has a new DGDN trained for each fit, by the function `trained`."""

    def __init__(self, data: ImageSet, trained: "Callable[[ImageSet], ImageVAE]") -> None:
        self._data, self._trained = data, trained

    def fit(self, rows: np.ndarray) -> None:
        """Train on these rows of the training images alone."""
        rest = dataclasses.replace(self._data, train=self._data.train.subset(rows))
        self._model = self._trained(rest)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Give these rows' logits."""
        return self._data.train.in_chunks(self._model.logits, rows)


class NetworkTrainer(Supervised):
    """Fills in what the options leave open, which is the network and the length of the run."""

    fold_count = NETWORK_FOLDS

    def _build(self, data: ImageSet) -> "ImageVAE":
        model = self.kind.plan.build(data, self.start.model, **self._keywords)
        model.tunes_inpainting = False
        return model

    def prepare(self) -> dict[str, Any]:
        start_keras()
        options, data, earlier = self.options, self.data, self.start.model
        self._keywords = options.given(*NETWORK) | {"seed": options.seed}
        if options.backbone is not None and not earlier:
            with approach.naming_the_ways_on():
                kind = PatchBackbone if options.solved else Backbone
                self._keywords["backbone"] = kind.of(options.backbone, data.image_shape)
        model = self._build(data)  # This also refuses settings that do not fit.
        usual = not (earlier or options.architecture or model.backbone)
        factor = sizing.width_factor(len(data.train.y), options.minutes)
        if usual and model.recipe.networks == "default" and factor > 1:
            self._keywords["architecture"] = architectures.widen(model.architecture, factor)
            model = self._build(data)
        self._model, self._steps = model, options.steps
        if options.steps is None and options.minutes is None:
            # A recipe that names its steps is followed. Otherwise they follow the data.
            named = "steps" in getattr(options.recipe, "named", ())
            self._steps = model.recipe.steps if named else self.kind.plan.steps(model, data)
        return {
            "steps": self._steps,
            "minutes": options.minutes,
            "recipe": dataclasses.asdict(model.recipe),
            "architecture": model.architecture,
            "augment": model.augment if isinstance(model.augment, str) else "a layer",
            "head": model.head and model.head.kind,
            "backbone": model.backbone and model.backbone.checksum,
            "two steps": model.targets.head_alone or None,
            "earlier model": self.start.digest(),
        }

    def _keeps_best(self) -> "KeepBest":
        """Images that chose the weights cannot also keep a promise about them.

        So a classifier keeps its last weights, unless they are clearly worse than earlier ones.
        """
        data, split = self.data, self.data.validation
        if Promises.of(self.options).need_labels or not self.kind.plan.keeps_best(
            self._model, data
        ):
            return False
        if not (split and self.kind.target.has_classes) or self.options.resumes_older_run:
            return True
        return lambda history: health.fell_late(history["val_accuracy"], len(split.labeled()))

    def train(self, checkpoints: Checkpoints) -> Learned:
        from keras_dgdn.learners import fitting

        data, model, options = self.data, self._model, self.options
        keep_best = self._keeps_best()
        how: dict[str, Any] = {"steps": self._steps, "minutes": options.minutes}
        how |= {"reporter": self.reporter, "keep_best": keep_best}
        done = fitting.fit(
            model, self.kind.target.for_fit(data), checkpoint=checkpoints.main, **how
        )
        turns: Iterator[tuple[int, Path]] = enumerate(checkpoints.folds, start=1)

        def of_fold(rest: ImageSet) -> "ImageVAE":
            other, (turn, path) = self._build(rest), next(turns)
            other.summarizes, phase = False, f"Cross-validating, {turn} of {NETWORK_FOLDS}:"
            fitting.fit(other, rest, checkpoint=path, phase=phase, **how)
            return other

        if self.folds and not options.solved:
            learner = NetworkLearner(data, of_fold)
            if found := cross_validate(learner, data.train.labels, self.folds, NETWORK_FOLDS):
                model.calibrate_on(found[0])
        elif self.kind.target.has_classes and (held := validation_logits(model, data)):
            # `fit` has calibrated on these images, but did not know their groups.
            model.decider.keep(calibration.tempered(held, model.temperature))
            model.decider.chose_weights = done.best_step != done.history["step"][-1]
        alone = None
        if options.compare:
            other = self._build(few := self._labeled_alone())
            phase = f"Training on the {self.kind.target.word}s alone"
            fitting.fit(other, few, checkpoint=checkpoints.comparison, phase=phase, **how)
            alone = ModelPredictor(other)
        return Learned(model, fitting.record(model, done), model, alone)
