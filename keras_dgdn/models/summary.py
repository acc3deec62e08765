"""What a model learns about its training images as `fit` ends, and the novelty that follows."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops
from PIL import Image

from dgdn_runtime import InputError
from keras_dgdn.data.images import sample
from keras_dgdn.features.backbone import resize
from keras_dgdn.generative import novelty
from keras_dgdn.generative.mixture import CodeMixture
from keras_dgdn.generative.typical import Typical
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.decoder import Decoder
from keras_dgdn.models.encoder import Encoder
from keras_dgdn.models.modelled import Modelled
from keras_dgdn.models.patches import Patches
from keras_dgdn.training.batches import for_keras

# At most this many images are summarized.
SUMMARIZED = 5000
# One in so many is kept from the mixture, so that its score is like a new image's.
_SET_ASIDE = 5
# With this many validation images or more, they set the threshold instead.
_LEAST_HELD_OUT = 20
_HEAT_SIDE = 16


@dataclasses.dataclass(frozen=True)
class Summary:
    """A mixture over the training images' codes, and the usual values of the signs of novelty."""

    modelled: Modelled
    encoder: Encoder
    decoder: Decoder
    mixture: CodeMixture
    scale: novelty.NoveltyScale

    @property
    def fitted(self) -> bool:
        """Whether a `fit` has ended."""
        return bool(self.scale.fitted.numpy())

    def require(self, method: str) -> None:
        """Refuse a method that needs the summary, if there is none yet."""
        if not self.fitted:
            raise InputError(
                f"`{method}` needs what `fit` learns about the training images as it ends. Found a "
                "model that has not finished a `fit`."
            )

    def _over(self, function: Callable[[Tensor], Tensor], inputs: Any, rows: Any) -> np.ndarray:
        """`function` of these rows, in batches that can be compared with the whole mixture."""
        most = max(1, 2**23 // math.prod(self.mixture.means.shape))
        parts = (for_keras(inputs[rows[i : i + 500]]) for i in range(0, len(rows), 500))
        return np.concatenate([self.modelled.in_batches(function, part, most) for part in parts])

    def _signs(self, inputs: Tensor) -> Tensor:
        maps = self.modelled.to_unit(inputs)
        return novelty.signs(self.decoder, self.mixture, maps, self.encoder.expect(maps))

    def fit(
        self,
        inputs: Any,
        rows: np.ndarray,
        classes_of: Callable[[np.ndarray], np.ndarray],
        held_out: Any = (),
    ) -> None:
        """Summarize these rows of the inputs. `classes_of` gives a class to each of their codes.

        `held_out` has the inputs of any images that the model did not train on.
        """

        def posterior(batch: Tensor) -> Tensor:
            found = self.encoder.expect(self.modelled.to_unit(batch))
            return ops.stack([found.mean, ops.exp(2 * found.log_deviation)], axis=1)

        codes, variances = self._over(posterior, inputs, rows).swapaxes(0, 1)
        if not np.isfinite([codes, variances]).all():
            raise FloatingPointError("Training ended on weights that give no finite codes.")
        classes = classes_of(codes)
        aside = np.arange(len(rows)) % _SET_ASIDE == _SET_ASIDE - 1
        aside[np.unique(classes, return_index=True)[1]] = False
        self.mixture.fit(codes[~aside], variances[~aside], classes[~aside])
        if len(held_out) >= _LEAST_HELD_OUT:
            self._fit_scale(held_out, np.arange(len(held_out)))
        else:
            self._fit_scale(inputs, rows[aside] if aside.sum() > 1 else rows)

    def _fit_scale(self, inputs: Any, rows: np.ndarray) -> None:
        self.scale.fit(self._over(self._signs, inputs, rows))

    def _score(self, inputs: Tensor) -> Tensor:
        return self.scale.score(self._signs(inputs))

    def _heat(self, inputs: Tensor) -> Tensor:
        """How badly the decoder redraws each part of the image."""
        maps = self.modelled.to_unit(inputs)
        found = self.encoder.expect(maps)
        errors = ops.square(self.decoder.decode(found.code, found.switches()) - maps)
        size = tuple(min(side, _HEAT_SIDE) for side in self.modelled.shape[:2])
        return resize(ops.mean(errors, axis=3, keepdims=True), size, Image.Resampling.BILINEAR)[
            ..., 0
        ]

    def outputs(self, inputs: Tensor, heat: bool) -> dict[str, Tensor]:
        """An export's outputs `novelty` and `novel` and, if it is asked for, their `heat`."""
        score = self._score(inputs)
        found = {"novelty": score, "novel": score > self.scale.threshold}
        return found | {"heat": self._heat(inputs)} if heat else found

    def novelty(self, x: Any) -> np.ndarray:
        """Each image's score."""
        inputs = self.modelled.inputs(x)
        return self._over(self._score, inputs, np.arange(len(inputs)))


class PatchSummary(Summary):
    """Novelty is the image's surprise, in standard deviations from that of held-out images.

    In a classifier it is the larger of that and the strangeness of the image as a whole.
    """

    modelled: Patches

    def fit(self, inputs: Any, rows: np.ndarray, classes_of: Any, held_out: Any = ()) -> None:
        """The scale comes from the training images, each of which is held out in its turn."""
        super().fit(inputs, rows, classes_of)

    def _fit_scale(self, inputs: Any, rows: np.ndarray) -> None:
        found = self.modelled.held_out_surprise
        if self.mixture.classes > 1:
            some = sample(np.arange(len(inputs)), len(found))
            summaries = inputs[some, : sum(self.modelled.backbone.widths)]
            self.scale.learned.typical, strangeness = Typical.fit(summaries, found)
            found = np.maximum(found, strangeness)
        self.scale.fit_single(found)

    def _score(self, inputs: Tensor) -> Tensor:
        described, typical = self.modelled.describe(inputs), self.scale.learned.typical
        sign = described[:, -1]
        return self.scale.score_single(
            ops.maximum(sign, typical.sign(described)) if typical else sign
        )

    def _heat(self, inputs: Tensor) -> Tensor:
        surprise = self.modelled.places(inputs).log_surprise
        return self.modelled.density.as_map(self.scale.score_single(surprise))


def for_modelled(modelled: Modelled, *parts: Any) -> Summary:
    """The summary that suits what a model models. The `parts` are its other fields."""
    return (PatchSummary if isinstance(modelled, Patches) else Summary)(modelled, *parts)
