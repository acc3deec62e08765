"""Training a run's models, from their checkpoints if they have any."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from keras_dgdn.cli import console
from keras_dgdn.cli.training_progress import TrainingProgress
from keras_dgdn.data.images import UNLABELED, ImageSet
from keras_dgdn.models import architectures
from keras_dgdn.models.captioning_vae import CaptioningVAE
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.labeled_vae import LabeledVAE
from keras_dgdn.text import vocabulary
from keras_dgdn.training import sizing
from keras_dgdn.training.batches import Mixer
from keras_dgdn.training.checkpoints import Checkpoint


class Plan(NamedTuple):
    """A run's settings. `keywords` are those of the model that the user gave."""

    keywords: dict[str, Any]
    steps: int | None
    minutes: float | None
    earlier: Any = None

    def sized(self, data: ImageSet) -> "Plan":
        """With the network and the length that suit `data`, where the user left them open."""
        keywords, steps, images = dict(self.keywords), self.steps, len(data.train.y)
        model = self.build(data)  # This also refuses settings that do not fit.
        default = self.earlier is None and model.recipe.networks == "default" and not model.backbone
        if default and "architecture" not in keywords:
            factor = sizing.width_factor(images, self.minutes)
            keywords["architecture"] = architectures.widen(model.architecture, factor)
        if steps is None and self.minutes is None:
            recipe, known = model.recipe, data.train.y != UNLABELED
            if data.train.captions is None and model.backbone:
                steps = recipe.steps
            elif data.train.captions is None:
                steps = sizing.steps(images, model._usual_batch(), recipe.steps)
            else:
                mixer = Mixer(known, recipe.batch_size, recipe.labeled_share, None)
                steps = sizing.caption_steps(recipe, int(known.sum()), mixer.labeled_per_step)
        return self._replace(keywords=keywords, steps=steps)

    def build(self, data: ImageSet) -> Any:
        """The model before training."""
        if data.train.captions is not None:
            vocabulary.require_tensorflow_text()
            return CaptioningVAE(data.image_shape, **self.keywords)
        if not data.class_names:
            return ImageVAE(data.image_shape, **self.keywords)
        if self.earlier is None:
            return LabeledVAE(data.image_shape, data.class_names, **self.keywords)
        return LabeledVAE.from_model(self.earlier, data.class_names, **self.keywords)


def labels_alone(data: ImageSet) -> ImageSet:
    """`data` without its unlabeled training images."""
    return dataclasses.replace(data, train=data.train.subset(data.train.labeled()))


def _train(model: Any, plan: Plan, data: ImageSet, path: Path) -> Checkpoint:
    checkpoint = Checkpoint(path)
    model.compile()
    checkpoint.restore(model)
    if checkpoint.epochs:
        console.say(f"Resuming after step {checkpoint.history['step'][-1]:,}.")
    with TrainingProgress() as progress:
        model.fit(
            data,
            steps=plan.steps,
            minutes=plan.minutes,
            initial_epoch=checkpoint.epochs,
            callbacks=[checkpoint, progress],
            verbose=0,
        )
    return checkpoint


def fit(plan: Plan, data: ImageSet, path: Path) -> tuple[Any, Checkpoint]:
    """Train to the end, and return the model with its best weights, calibrated."""
    model = plan.build(data)
    if model.backbone:
        console.say(f"Computing the features of {model.backbone.name}, where they are not cached.")
        images = model._unpack(data)[0]  # This sets the pixel scale, which features depend on.
        model._feature_cache().keep(images, console.track)
    if data.train.captions is not None:
        model._learn_words(data.train.captions)
    if model.two_step:
        plan = plan._replace(minutes=plan.minutes and plan.minutes / 2)
        console.say("First step: the images alone.")
        _train(first := model._first_step(), plan, data, path.with_stem(f"{path.stem}-images"))
        model._end_first_step(first)
        console.say("Second step: the caption head.")
    return model, _train(model, plan, data, path)
