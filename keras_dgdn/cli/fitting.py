"""Training a run's models, from their checkpoints if they have any."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from keras_dgdn.cli import console
from keras_dgdn.cli.training_progress import TrainingProgress
from keras_dgdn.data.images import ImageSet, Split
from keras_dgdn.models import architectures
from keras_dgdn.models.labeled_vae import LabeledVAE
from keras_dgdn.training import sizing
from keras_dgdn.training.checkpoints import Checkpoint
from keras_dgdn.training.recipes import Recipe


class Plan(NamedTuple):
    """A run's settings. `keywords` are those of `LabeledVAE` that the user gave."""

    keywords: dict[str, Any]
    steps: int | None
    minutes: float | None
    earlier: Any = None

    def sized(self, data: ImageSet) -> "Plan":
        """With the network and the length that suit `data`, where the user left them open."""
        keywords, steps, images = dict(self.keywords), self.steps, len(data.train.y)
        default = self.earlier is None and keywords.get("recipe", "default") == "default"
        if default and "architecture" not in keywords:
            network = architectures.choose("default", data.image_shape)
            factor = sizing.width_factor(images, self.minutes)
            keywords["architecture"] = architectures.widen(network, factor)
        plan = self._replace(keywords=keywords)
        recipe: Recipe = plan.build(data).recipe  # This also refuses settings that do not fit.
        if steps is None and self.minutes is None:
            steps = sizing.steps(images, recipe.batch_size, recipe.steps)
        return plan._replace(steps=steps)

    def build(self, data: ImageSet) -> LabeledVAE:
        """The model before training."""
        if self.earlier is None:
            return LabeledVAE(data.image_shape, data.class_names, **self.keywords)
        return LabeledVAE.from_model(self.earlier, data.class_names, **self.keywords)


def labels_alone(data: ImageSet) -> ImageSet:
    """`data` without its unlabeled training images."""
    (x, y, files), rows = data.train, data.train.labeled()
    return dataclasses.replace(data, train=Split(x.subset(rows), y[rows], files.subset(rows)))


def fit(plan: Plan, data: ImageSet, path: Path) -> tuple[LabeledVAE, Checkpoint]:
    """Train to the end, and return the model with its best weights, calibrated."""
    model, checkpoint = plan.build(data), Checkpoint(path)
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
    return model, checkpoint
