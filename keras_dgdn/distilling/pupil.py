"""The model that `fit` trains while a student learns. It shares the student's layers."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.distilling.lessons import Lesson
from keras_dgdn.distilling.views import Views
from keras_dgdn.layers import replicas
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.encoder import Posterior
from keras_dgdn.models.feeding import Feed
from keras_dgdn.models.image_model import ImageModel
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.targets import Targets
from keras_dgdn.training.terms import Ledger, Term

BATCH_SIZE = 32
# TensorFlow's convolution of a single image can take a hundred times as long as that of two.
_DECODED = 2
# For each pixel value, beside 1 for the lesson's first term.
_BOUND_WEIGHT = 0.02


class _Rows(Targets):
    """A row of a lesson's targets for every image."""

    def check(self, y: Any, images: int) -> np.ndarray:
        return np.asarray(y)

    def learn(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y), bool)


class Pupil(ImageModel):
    """`fit(images, rows)` trains the student, whose pixel scale must be set, on a lesson's rows.

    The lesson takes each block's likeliest switch, as the student's answers will. Two images of
    each batch also go through the variational bound, from which the decoder learns.
    """

    usual_batch_size = BATCH_SIZE

    def __init__(self, student: ImageVAE, lesson: Lesson, views: Views) -> None:
        super().__init__(student.image_shape, student.seed, _Rows())
        self.recipe, self.lesson, self.views = student.recipe, lesson, views
        self.encoder, self.decoder, self.head = student.encoder, student.decoder, student.head
        self.pixel_scale.set(student.pixel_scale.get())
        self.objective = Ledger(name="objective")
        self.objective.open([*lesson.terms, "reconstruction", "code_kl", "switch_kl"])
        self.built = True

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        return inputs  # The loss makes the one pass that is needed.

    def _bound(self, pixels: Tensor) -> dict[str, Term]:
        """Its gradient stops above the encoder's maps, which belong to the lesson."""
        drawn = self.encoder.draw(pixels)
        pooled, top = keras.tree.map_structure(
            lambda each: each if each is None else ops.stop_gradient(each),
            (drawn.pooled, drawn.top),
        )
        normal = self.encoder.distribution(top)
        posterior = Posterior(self.encoder.code.draw(*normal), *normal, pooled, top)
        terms = self.lesson.student().objective.bound_terms(self.decoder, pixels, posterior, None)
        weight = _BOUND_WEIGHT / math.prod(self.image_shape)
        return {name: term._replace(weight=weight) for name, term in terms.items()}

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        shape = (*self.encoder.layout[-1].output_shape[:2], self.lesson.depth)
        first, pixels = y.shape[1] - math.prod(shape), self.modelled.to_unit(x)
        values, maps = y[:, :first], ops.reshape(y[:, first:], (-1, *shape))
        terms, marks = self._bound(pixels[:_DECODED]), ops.zeros_like(maps[..., 0])
        if training:
            pixels, maps = self.views.move(pixels, maps)
        if training and self.lesson.marked_share:
            pixels, marks = self.lesson.marked(self.views, pixels, shape[:2])
        top = ops.cast(self.encoder.likeliest_top(pixels, training), "float32")
        terms |= self.lesson.costs(top, values, maps, marks)
        self.objective.record(terms)
        return (
            sum(ops.mean(each.weight * each.shares()) for each in terms.values()) / replicas.count()
        )

    def after_training(self, feed: Feed, held_out: Any) -> None:
        assert feed.y is not None
        self.lesson.student().modelled.usual_pixels = self.modelled.usual_pixels
        held_out = held_out and (held_out[0], self.lesson.labels(held_out[1]))
        self.lesson.student().after_training(
            feed._replace(y=self.lesson.labels(feed.y), balanced=False), held_out
        )
