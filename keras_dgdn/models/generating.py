"""The methods that use a DGDN's decoder, and the summaries of the training set that they need."""

import math
from typing import Any

import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import as_images
from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.generative import inpainting, likelihood, novelty
from keras_dgdn.generative.mixture import CodeMixture
from keras_dgdn.layers.gaussian_code import log_normal
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.image_model import ImageModel, check_whole
from keras_dgdn.training.batches import for_keras
from keras_dgdn.training.masking import HIDDEN

# `fit` ends by summarizing at most this many images. One in `_SET_ASIDE` is kept from the mixture,
# so that its score is like a new image's.
_SUMMARIZED, _SET_ASIDE = 5000, 5
# The field that `inpaint` uses is fitted to about this many pixel values.
_FIELD_VALUES = 2**22
# It matches images against this many samples, or as many as have about this many values.
_SAMPLES, _SAMPLE_VALUES = 4000, 2**24


class Generating(ImageModel):
    """A part of `ImageVAE`."""

    def _make_summaries(self, classes: int) -> None:
        self.mixture = CodeMixture(self.decoder.code_size, classes, name="mixture")
        self.novelty_scale = novelty.NoveltyScale(name="novelty_scale")
        if not self.backbone:
            self.filler = inpainting.Filler(self.image_shape, name="filler")

    def _summarized_rows(self, count: int, y: Any) -> np.ndarray:
        return sample(np.arange(count), _SUMMARIZED)

    def _classes_of(self, codes: np.ndarray, y: Any) -> np.ndarray:
        """Each training image's class, given or predicted."""
        return np.zeros(len(codes), int)

    def _class_numbers(self, label: Any, count: int) -> np.ndarray:
        """For each sample, the class that was asked for, or -1."""
        if label is not None:
            raise InputError(f"Expected no `label` for a model without classes. Found: {label!r}.")
        return np.full(count, UNLABELED)

    def _summarize(self, inputs: Any, y: np.ndarray | None) -> None:
        def over(rows: np.ndarray, function: Any) -> np.ndarray:
            parts = (for_keras(inputs[rows[i : i + 500]]) for i in range(0, len(rows), 500))
            return np.concatenate(
                [self._in_batches(function, part, self._most()) for part in parts]
            )

        def posterior(batch: Tensor) -> Tensor:
            found = self.encoder.expect(self._to_unit(batch))
            return ops.stack([found.mean, ops.exp(2 * found.log_deviation)], axis=1)

        rows = np.random.default_rng(0).permutation(self._summarized_rows(len(inputs), y))
        codes, variances = over(rows, posterior).swapaxes(0, 1)
        if not np.isfinite([codes, variances]).all():
            raise FloatingPointError("Training ended on weights that give no finite codes.")
        classes = self._classes_of(codes, None if y is None else y[rows])
        aside = np.arange(len(rows)) % _SET_ASIDE == _SET_ASIDE - 1
        aside[np.unique(classes, return_index=True)[1]] = False
        self.mixture.fit(codes[~aside], variances[~aside], classes[~aside])
        self.novelty_scale.fit(over(rows[aside] if aside.sum() > 1 else rows, self._signs))
        if not self.backbone:
            count = max(64, _FIELD_VALUES // math.prod(self.image_shape))
            self.filler.fit(over(rows[:count], self._to_unit), self._guesser())

    def _most(self) -> int:
        """How many codes may be compared with all of the mixture at once."""
        return max(1, 2**23 // math.prod(self.mixture.means.shape))

    def _is_summarized(self) -> bool:
        return bool(self.novelty_scale.fitted.numpy())

    def _require_summary(self, method: str) -> None:
        if not self._is_summarized():
            raise InputError(
                f"`{method}` needs what `fit` learns about the training images as it ends. Found a "
                "model that has not finished a `fit`."
            )

    def _require_pixels(self, method: str) -> None:
        if self.backbone:
            raise InputError(
                f"`{method}` gives pixels, and this model has none: it models the features of its "
                f"backbone, {self.backbone.name}. Train one without a backbone."
            )

    def _to_images(self, code: Tensor, switches: Any) -> Tensor:
        return self.pixel_scale.to_raw(ops.clip(self.decoder.decode(code, switches), 0, 1))

    def reconstruct(self, x: Any) -> np.ndarray:
        """Each image decoded from its code's mean and its most likely switches."""
        self._require_pixels("reconstruct")

        def decode(images: Tensor) -> Tensor:
            return self._to_images(*self.encoder.infer_switches(self.pixel_scale.to_unit(images)))

        return self._in_batches(decode, self._check_images(x)).reshape(np.shape(x))

    def decode(self, codes: Any) -> np.ndarray:
        """The image of each code alone, with the switches that the prior expects for it."""
        self._require_pixels("decode")
        codes = self._check_codes(codes, self.decoder.code_size)
        return self._in_batches(lambda batch: self._to_images(batch, None), codes)

    def sample(self, n: int, label: Any = None, *, seed: int | None = None) -> np.ndarray:
        """`n` images decoded from codes and switches that are drawn from the prior.

        Args:
            n: How many.
            label: For a `LabeledVAE`, the class to draw, by name or number; or a list of `n`.
            seed: Fixes the draws.
        """
        self._require_pixels("sample")
        classes = self._class_numbers(label, check_whole(n, "n", 1))
        return self._sample(classes, self._random(seed))

    def _sample(self, classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if self.recipe.learned_prior or UNLABELED not in classes:
            codes = self.mixture.draw(classes, random)
        else:
            codes = random.standard_normal((len(classes), self.decoder.code_size), "float32")
        switches: list[Any] = [random] * len(self.decoder.stages)
        if self.recipe.learned_prior and not self.decoder.bernoulli:
            # Pixels are linear in the lowest switches, whose draw would only add grain.
            switches[0] = None
        return self._in_batches(lambda batch: self._to_images(batch, switches), codes)

    def _guesser(self) -> inpainting.Guess:
        count = min(_SAMPLES, max(64, _SAMPLE_VALUES // math.prod(self.image_shape)))
        scale, random = self.pixel_scale.get(), np.random.default_rng(0)
        samples = self._sample(np.full(count, UNLABELED), random)
        samples = (samples - scale.low) / (scale.high - scale.low)

        def decode(pixels: Tensor) -> Tensor:
            posterior = self.encoder.expect(pixels)
            return ops.clip(self.decoder.decode(posterior.code, posterior.switches()), 0, 1)

        def guess(smoothed: np.ndarray, missing: np.ndarray) -> list[np.ndarray]:
            # An encoder that never saw a hidden pixel does better on a rough fill.
            shown = np.where(missing, HIDDEN, smoothed) if self.recipe.mask else smoothed
            encoded = self._in_batches(decode, shown.astype("float32"))
            return [encoded, inpainting.match(smoothed, missing, samples)]

        return guess

    def inpaint(self, x: Any, missing: Any) -> np.ndarray:
        """The images with their unknown pixels inferred. Those are never read, and may be NaN.

        Args:
            x: Raw pixels. The known ones come back as they are.
            missing: A boolean mask that broadcasts to `x`, true where a pixel is unknown.
        """
        self._require_pixels("inpaint")
        self._require_summary("inpaint")
        images, scale = as_images(x, self.image_shape), self.pixel_scale.get()
        mask = inpainting.check_missing(missing, np.shape(x)).reshape(images.shape)
        filled = scale.check(np.where(mask, scale.low, images))
        filled = filled.astype(np.result_type(images, "float32"))
        size, guess = max(1, 2**19 // math.prod(self.image_shape)), self._guesser()
        for rows in (slice(i, i + size) for i in range(0, len(filled), size)):
            pixels = ((filled[rows] - scale.low) / (scale.high - scale.low)).astype("float32")
            found = self.filler.fill(pixels, mask[rows], guess)
            np.copyto(filled[rows], scale.low + found * (scale.high - scale.low), where=mask[rows])
        return filled.reshape(np.shape(x))

    def _signs(self, inputs: Tensor) -> Tensor:
        pixels = self._to_unit(inputs)
        return novelty.signs(self.decoder, self.mixture, pixels, self.encoder.expect(pixels))

    def _novelty_outputs(self, inputs: Tensor) -> dict[str, Tensor]:
        score = self.novelty_scale.score(self._signs(inputs))
        return {"novelty": score, "novel": score > self.novelty_scale.threshold}

    def novelty(self, x: Any) -> np.ndarray:
        """A score for each image, higher for images less like the training set."""
        self._require_summary("novelty")
        inputs = self._inputs(x)
        return self._in_batches(lambda b: self._novelty_outputs(b)["novelty"], inputs, self._most())

    @property
    def novelty_threshold(self) -> float:
        """The score that one training image in a hundred exceeds."""
        self._require_summary("novelty_threshold")
        return float(self.novelty_scale.threshold.numpy())

    def is_novel(self, x: Any) -> np.ndarray:
        """Whether each image's `novelty` is above `novelty_threshold`."""
        return self.novelty(x) > self.novelty_threshold

    def log_likelihood(self, x: Any, *, draws: int = 100) -> np.ndarray:
        """log p(X) of each image in nats, for pixels on the scale of 0 to 1.

        It is estimated by importance sampling. On average it is too low, less so with more `draws`.
        """
        prior = self.mixture.log_density if self.recipe.learned_prior else log_normal

        def weigh(inputs: Tensor) -> Tensor:
            return likelihood.log_weights(self.encoder, self.decoder, prior, self._to_unit(inputs))

        count = check_whole(draws, "draws", 1, likelihood.MAX_DRAWS)
        return likelihood.estimate(weigh, self._inputs(x), count)
