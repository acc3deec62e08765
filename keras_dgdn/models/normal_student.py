"""A model of what is normal whose novelty is learned from a teacher."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from keras_dgdn.judging.decider import Decider
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning.closed_form import Standard
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.summary import Summary

_WORST = 2
# A score is at least so many standard deviations for each unit by which the pixels are unusual.
_UNUSUAL_WEIGHT = 20.0


class NoveltyReadout(keras.layers.Layer):
    """Reads heat off the top map. A score is the hottest places' heat, plus a mean over all."""

    def __init__(self, channels: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.kernel = self.add_weight((channels, 2), "zeros", name="kernel")
        self.bias = self.add_weight((2,), "zeros", name="bias")
        self.built = True

    def call(self, top: Tensor) -> tuple[Tensor, Tensor]:
        heat, rest = ops.unstack(ops.matmul(top, self.kernel) + self.bias, axis=3)
        places = heat.shape[1] * heat.shape[2]
        worst = ops.top_k(ops.reshape(heat, (-1, places)), min(_WORST, places))[0]
        return ops.mean(worst, axis=1) + ops.mean(rest, axis=(1, 2)), heat


@dataclasses.dataclass(frozen=True)
class _ReadSummary(Summary):
    """Novelty is the readout's score, in standard deviations from that of held-out images.

    No teacher has shown the readout a blank frame or noise, so unusual pixels raise the score.
    """

    readout: NoveltyReadout
    decider: Decider

    def _read(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        images, scale = self.modelled.for_encoder(inputs)
        return self.readout(self.encoder.infer_top(images, *scale))

    def _fit_scale(self, inputs: Any, rows: np.ndarray) -> np.ndarray:
        signs = self._over(lambda batch: self._read(batch)[0], inputs, rows)
        self.scale.set_single(Standard.of(signs))
        return self._over(self._score, inputs, rows)

    def _score(self, inputs: Tensor) -> Tensor:
        score = self.scale.single(self._read(inputs)[0])
        if not (usual := self.decider.usual_pixels):
            return score
        return ops.maximum(
            score, _UNUSUAL_WEIGHT * usual.excess(self.modelled.to_unit(inputs), ops)
        )

    def _heat(self, inputs: Tensor) -> Tensor:
        return self._read(inputs)[1]


@keras.saving.register_keras_serializable(package="keras_dgdn")
class NormalStudent(ImageVAE):
    """What `distill` makes of a model of normal images. Its novelty needs only the encoder."""

    def __init__(self, image_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(image_shape, **kwargs)
        self.readout = NoveltyReadout(self.encoder.layout[-1].output_shape[2], name="readout")
        parts = self.encoder, self.decoder, self.mixture, self.novelty_scale, self.readout
        self.seen = _ReadSummary(self.modelled, *parts, self.decider)

    @property
    def defects_above(self) -> float:
        """Its heat is on the scale of its score before that was standardized."""
        centre, factor, threshold = (
            float(ops.convert_to_numpy(each))
            for each in (*self.novelty_scale.single, self.novelty_scale.threshold)
        )
        return centre + threshold / factor if factor else threshold

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Refused, since the variational bound alone would undo what the teacher taught."""
        raise InputError(
            "Expected a model that `fit` can train. Found the student of a model of normal "
            "images, whose novelty only a teacher can teach. Call `distill` again."
        )
