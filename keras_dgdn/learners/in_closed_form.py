"""Solving a run's model from a backbone's features, without Keras and without a gradient step."""

import dataclasses
import time
from typing import Any

from keras_dgdn.data.images import ImageSet
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.judging import solving, usual_pixels
from keras_dgdn.learners import approach
from keras_dgdn.learners.supervised import Supervised
from keras_dgdn.learners.trainer import Checkpoints, Learned, validation_logits
from keras_dgdn.learning import describing, enough
from keras_dgdn.model_predictor import ModelPredictor
from keras_dgdn.progress.reports import Progress
from keras_dgdn.solved.model import SolvedModel
from keras_dgdn.targets import roles
from keras_dgdn.targets.normal import own_class


class ClosedFormTrainer(Supervised):
    """Solves a model. The features are cached and the rest is quick, so it has no checkpoint."""

    @property
    def fold_count(self) -> int:
        return solving.fold_count(self.data.train.labels)

    def _within_limits(self, data: ImageSet) -> ImageSet:
        """Memory and time then stay flat, however many images there are."""
        self._given, kept = data, {}
        for name in ("train", "validation", "test"):
            split = getattr(data, name)
            if split and len(rows := enough.rows(split.labels)) < len(split.y):
                kept[name] = split.subset(rows)
                self.catalogue.notes.add(
                    "samples",
                    f"A sample of {len(rows):,} of the {len(split.y):,} images in the {name} split "
                    "is used. More would take time and memory, and add little.",
                )
        return dataclasses.replace(data, **kept)

    @property
    def given(self) -> ImageSet:
        return self._given

    def prepare(self) -> dict[str, Any]:
        with approach.naming_the_ways_on():
            self._backbone = PatchBackbone.of(self.options.backbone, self.data.image_shape)
        if (earlier := self.start.model) and earlier.solved:
            self.recipe = dataclasses.replace(earlier.recipe, steps=0)
        recipe = dataclasses.asdict(self.recipe)
        return {"recipe": recipe, "backbone": self._backbone.checksum, "steps": 0}

    def _config(self, data: ImageSet) -> dict[str, Any]:
        """What the model's class in Keras is built from, when its file is loaded."""
        config: dict[str, Any] = {"image_shape": data.image_shape, "seed": self.options.seed}
        config |= {"recipe": dataclasses.asdict(self.recipe), "augment": None, "dtype": "float32"}
        config |= {"backbone": self._backbone.get_config(), "normal_class": None}
        if not self.kind.target.has_classes:
            return config | {"normal_class": own_class(data)}
        good = roles.good_class(data.class_names, data.train.labels)
        config["normal_class"] = None if good is None else data.class_names[good]
        return config | {"classes": data.class_names, "multi_label": data.train.tags is not None}

    def _solve(self, data: ImageSet) -> SolvedModel:
        train, recipe, backbone = data.train, self.recipe, self._backbone
        cache, labels = open_cache(backbone, data.preprocessing), list[Any]()
        names, track = data.class_names * self.kind.target.has_classes, self.reporter.track
        given = roles.of_images(len(train.y), names, train.labels)
        described = describing.fit(cache, train.x, train.files.grouping(), track, given)
        if names:
            spreading = bool(recipe.neighbours)
            labels = [train.labels, names, None, spreading, recipe.rare_share]
        found = solving.solve(backbone, described, recipe.code_size, *labels)
        model = SolvedModel(self._config(data), backbone, data.preprocessing, found.form)
        found.inform(model.decider)
        model.weights_without = found.weights_without
        model.described = None if given is None else described
        if labels:
            model.decider.usual_pixels = usual_pixels.fit(train.x, data.preprocessing)
        if labels and data.validation:
            cache.keep(data.validation.x.subset(data.validation.labeled()), self.reporter.track)
            if held := validation_logits(model, data):
                model.calibrate_on(held)
        terms = {"surprise": float(described.descriptions[:, -1].mean())}
        self.reporter.send(Progress("Solving", 1.0, terms=terms))
        return model

    def train(self, checkpoints: Checkpoints) -> Learned:
        started, model = time.monotonic(), self._solve(self.data)
        seconds = time.monotonic() - started
        alone = ModelPredictor(self._solve(self._labeled_alone())) if self.options.compare else None
        return Learned.without_steps(model, seconds, alone)
