"""What a model learns about its training images as `fit` ends, and the novelty that follows."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops
from PIL import Image

from dgdn_runtime import InputError
from keras_dgdn.data.folds import Folds
from keras_dgdn.features.backbone import resize
from keras_dgdn.generative import novelty
from keras_dgdn.generative.mixture import CodeMixture
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.decoder import Decoder
from keras_dgdn.models.encoder import Encoder
from keras_dgdn.models.modelled import Modelled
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
        folds: Folds,
        held_out: Any = (),
        units: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Summarize these rows of the inputs. `classes_of` gives a class to each of their codes.

        `held_out` has the inputs of any images that the model did not train on, and `units` any
        groups of theirs. The result is the novelty of those images, or else of some rows that were
        set aside, and each one's group.
        """

        def posterior(batch: Tensor) -> Tensor:
            found = self.encoder.expect(self.modelled.to_unit(batch))
            return ops.stack([found.mean, ops.exp(2 * found.log_deviation)], axis=1)

        codes, variances = self._over(posterior, inputs, rows).swapaxes(0, 1)
        if not np.isfinite([codes, variances]).all():
            raise FloatingPointError("Training ended on weights that give no finite codes.")
        classes = classes_of(codes)
        aside = np.isin(np.arange(len(rows)), folds.subset(rows).of_images(_SET_ASIDE)[-1])
        aside[np.unique(classes, return_index=True)[1]] = False
        self.mixture.fit(codes[~aside], variances[~aside], classes[~aside])
        if len(held_out) >= _LEAST_HELD_OUT:
            rows = np.arange(len(held_out))
            return self._fit_scale(held_out, rows), rows if units is None else units
        rows = rows[aside] if aside.sum() > 1 else rows
        return self._fit_scale(inputs, rows), folds.units[rows]

    def _fit_scale(self, inputs: Any, rows: np.ndarray) -> np.ndarray:
        """Fit the scale of novelty to these rows, and give their scores."""
        self.scale.fit(signs := self._over(self._signs, inputs, rows))
        return ops.convert_to_numpy(self.scale.score(ops.convert_to_tensor(signs)))

    def _score(self, inputs: Tensor) -> Tensor:
        return self.scale.score(self._signs(inputs))

    def _heat(self, inputs: Tensor) -> Tensor:
        """How badly the decoder redraws each part of the image."""
        maps = self.modelled.to_unit(inputs)
        found = self.encoder.expect(maps)
        errors = ops.square(self.decoder.decode(found.code, found.switches()) - maps)
        size = tuple(min(side, _HEAT_SIDE) for side in self.modelled.shape[:2])
        errors = ops.mean(errors, axis=3, keepdims=True)
        return resize(ops, errors, size, Image.Resampling.BILINEAR)[..., 0]

    def outputs(self, inputs: Tensor, heat: bool) -> dict[str, Tensor]:
        """An export's outputs `novelty` and `novel` and, if it is asked for, their `heat`."""
        score = self._score(inputs)
        found = {"novelty": score, "novel": score > self.scale.threshold}
        return found | {"heat": self._heat(inputs)} if heat else found

    def novelty(self, x: Any) -> np.ndarray:
        """Each image's score."""
        inputs = self.modelled.inputs(x)
        return self._over(self._score, inputs, np.arange(len(inputs)))
