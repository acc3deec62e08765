"""Drawing images with a model's decoder: reconstructions, samples and filled holes."""

import dataclasses
import math
from typing import Any

import numpy as np
from keras import ops

from dgdn_runtime.preprocessing import as_images
from keras_dgdn.checks import check_codes
from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.generative import inpainting, matching
from keras_dgdn.generative.mixture import CodeMixture
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.decoder import Decoder
from keras_dgdn.models.encoder import Encoder
from keras_dgdn.models.modelled import Modelled
from keras_dgdn.training.masking import HIDDEN
from keras_dgdn.training.recipes import Recipe

# The field that fills holes is fitted to about this many pixel values.
_FIELD_VALUES = 2**24
# One image in so many is first left out of it, to weigh the fills on.
_SET_ASIDE = 5
# A model without the field's correlations matches this many samples, or about so many values.
_SAMPLES, _SAMPLE_VALUES = 4000, 2**24


@dataclasses.dataclass(frozen=True)
class Painter:
    """Gives raw pixels from the parts of a model that models pixels."""

    modelled: Modelled
    recipe: Recipe
    encoder: Encoder
    decoder: Decoder
    mixture: CodeMixture
    filler: Any  # An `inpainting.Filler`, which a model without pixels lacks.

    def _to_images(self, code: Tensor, switches: Any) -> Tensor:
        pixels = ops.clip(self.decoder.decode(code, switches), 0, 1)
        return self.modelled.pixel_scale.to_raw(pixels)

    def _at_most(self, values: int, least: int) -> int:
        """How many images have about so many values."""
        return max(least, values // math.prod(self.modelled.shape))

    def reconstruct(self, x: Any) -> np.ndarray:
        """Each image decoded from its code's mean and its most likely switches."""

        def decode(images: Tensor) -> Tensor:
            return self._to_images(*self.encoder.infer_switches(self.modelled.to_unit(images)))

        return self.modelled.in_batches(decode, self.modelled.check(x)).reshape(np.shape(x))

    def decode(self, codes: Any, switches: Any = None) -> np.ndarray:
        """The image of each code, with `switches` as `Decoder.decode` takes them."""
        codes = check_codes(codes, self.decoder.code_size)
        return self.modelled.in_batches(lambda batch: self._to_images(batch, switches), codes)

    def sample(self, classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """An image from the prior for each class number, where -1 stands for any class."""
        if self.recipe.learned_prior or UNLABELED not in classes:
            codes = self.mixture.draw(classes, random)
        else:
            codes = random.standard_normal((len(classes), self.decoder.code_size), "float32")
        switches: list[Any] = [random] * len(self.decoder.stages)
        if self.recipe.learned_prior and not self.decoder.bernoulli:
            # Pixels are linear in the lowest switches, whose draw would only add grain.
            switches[0] = None
        return self.decode(codes, switches)

    def _samples(self) -> np.ndarray:
        count = min(_SAMPLES, self._at_most(_SAMPLE_VALUES, 64))
        samples = self.sample(np.full(count, UNLABELED), np.random.default_rng(0))
        return self.modelled.pixel_scale.get().to_unit(samples)

    def _guesser(self) -> inpainting.Guess:
        samples = [] if len(self.filler.correlations) else [self._samples()]

        def decode(pixels: Tensor) -> Tensor:
            posterior = self.encoder.expect(pixels)
            return ops.clip(self.decoder.decode(posterior.code, posterior.switches()), 0, 1)

        def guess(smoothed: np.ndarray, missing: np.ndarray) -> list[np.ndarray]:
            # An encoder that never saw a hidden pixel does better on a rough fill.
            shown = np.where(missing, HIDDEN, smoothed) if self.recipe.mask else smoothed
            encoded = self.modelled.in_batches(decode, shown.astype("float32"))
            return [encoded, *(matching.match(smoothed, missing, each) for each in samples)]

        return guess

    def learn_to_fill(self, inputs: Any, tune: bool) -> None:
        """Fit what `inpaint` needs, to some of the training inputs.

        Without `tune`, the slow part is left for each call of `inpaint` to do on its own images.
        """
        rows = sample(np.arange(len(inputs)), min(20_000, self._at_most(_FIELD_VALUES, 64)))
        pixels = self.modelled.in_batches(self.modelled.to_unit, self.modelled.check(inputs[rows]))
        pixels, blend = np.random.default_rng(0).permutation(pixels), np.zeros(5)
        if tune and len(aside := pixels[: min(500, len(pixels) // _SET_ASIDE)]):
            self.filler.fit(pixels[len(aside) :])
            blend = self.filler.best_blend(aside, np.zeros(aside.shape, bool), self._guesser())
        self.filler.fit(pixels)
        self.filler.blend.assign(blend)

    def inpaint(self, x: Any, missing: Any) -> np.ndarray:
        """The images, with the pixels inferred where `missing` is true."""
        images, scale = as_images(x, self.modelled.shape), self.modelled.pixel_scale.get()
        mask = inpainting.check_missing(missing, np.shape(x)).reshape(images.shape)
        filled = scale.check(np.where(mask, scale.bounds[0], images))
        filled = filled.astype(np.result_type(images, "float32"))
        size, guess = self._at_most(2**19, 1), self._guesser()

        def unit(rows: slice) -> np.ndarray:
            return scale.to_unit(filled[rows])

        if not (blend := self.filler.blend.numpy()).any():
            blend = self.filler.best_blend(unit(first := slice(size)), mask[first], guess)
        for rows in (slice(i, i + size) for i in range(0, len(filled), size)):
            found = self.filler.fill(unit(rows), mask[rows], guess, blend)
            np.copyto(filled[rows], scale.to_raw(found), where=mask[rows])
        return filled.reshape(np.shape(x))
