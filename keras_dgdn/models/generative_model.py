"""What every DGDN offers through its decoder: drawing images, and judging how usual one is."""

from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.checks import check_whole
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.generative import likelihood
from keras_dgdn.judging.promises import Promises
from keras_dgdn.layers.gaussian_code import log_normal
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.generating import Painter
from keras_dgdn.models.image_model import ImageModel
from keras_dgdn.models.solved import SolvedParts
from keras_dgdn.models.summary import Summary
from keras_dgdn.tracing import numpy_ops


class GenerativeModel(ImageModel):
    """The base of `ImageVAE`, which builds the parts that these methods use."""

    seen: Summary
    solved: SolvedParts | None
    _painter: Painter

    def _require_encoder(self) -> None:
        if self.method != "encoder":
            raise InputError(
                f"Expected a model with a trained encoder. Found one that method={self.method!r} "
                "trained, which offers only `predict`, `encode`, `decode` and `sample`, in Python. "
                "Call `fit` without `method` to train its encoder."
            )

    def _require_summary(self, name: str) -> None:
        self._require_encoder()
        self.seen.require(name)

    def reconstruct(self, x: Any) -> np.ndarray:
        """Each image decoded from its code's mean and its most likely switches."""
        self.modelled.require_pixels("reconstruct")
        self._require_encoder()
        return self._painter.reconstruct(x)

    def decode(self, codes: Any) -> np.ndarray:
        """The image of each code alone, with the switches that the prior expects for it."""
        self.modelled.require_pixels("decode")
        return self._painter.decode(codes)

    def _class_numbers(self, label: Any, count: int) -> np.ndarray:
        """For each sample, the class that was asked for, or -1."""
        if label is not None:
            raise InputError(f"Expected no `label` for a model without classes. Found: {label!r}.")
        return np.full(count, UNLABELED)

    def sample(self, n: int, label: Any = None, *, seed: int | None = None) -> np.ndarray:
        """`n` images decoded from codes and switches that are drawn from the prior.

        Args:
            n: How many.
            label: For a `LabeledVAE`, the class to draw, by name or number; or a list of `n`.
            seed: Fixes the draws.
        """
        self.modelled.require_pixels("sample")
        classes = self._class_numbers(label, check_whole(n, "n", 1))
        return self._painter.sample(classes, self._random(seed))

    def inpaint(self, x: Any, missing: Any) -> np.ndarray:
        """The images with their unknown pixels inferred. Those are never read, and may be NaN.

        Args:
            x: Raw pixels. The known ones come back as they are.
            missing: A boolean mask that broadcasts to `x`, true where a pixel is unknown.
        """
        self.modelled.require_pixels("inpaint")
        self._require_summary("inpaint")
        return self._painter.inpaint(x, missing)

    def novelty(self, x: Any) -> np.ndarray:
        """A score for each image, higher for images less like the training set."""
        self._require_summary("novelty")
        if self.solved:
            return self.solved.in_numpy().novelty(numpy_ops, self.modelled.inputs(x))
        return self.seen.novelty(x)

    @property
    def novelty_threshold(self) -> float:
        """The score that about one in a hundred usual images exceeds, or the share that was set."""
        self._require_summary("novelty_threshold")
        return float(self.novelty_scale.threshold.numpy())

    def is_novel(self, x: Any) -> np.ndarray:
        """Whether each image's `novelty` is above `novelty_threshold`."""
        return self.novelty(x) > self.novelty_threshold

    def set_thresholds(
        self, recall: Any = None, max_error: Any = None, false_alarms: Any = None
    ) -> None:
        """Set thresholds from the held-out answers that the model keeps. Exports obey them.

        A threshold that is not named stays as it is, until `fit` removes them all.

        Args:
            recall: The share of a class to find, as `{"defect": 0.95}`.
            max_error: The error that the answers which are called `sure` must keep to.
            false_alarms: The share of images like the training set that may be flagged as novel.
        """
        promises = Promises.check(recall, max_error, false_alarms)
        self.decider.promise(promises, self.metadata().class_names)

    @property
    def usual_novelty(self) -> bool:
        """Whether an export has novelty unasked: where it costs little, or has a set threshold."""
        rule, free = self.decider.rule, self.solved and self.head
        return bool(rule and self.seen.fitted and (free or rule.false_alarms))

    @property
    def usual_draws(self) -> int:
        """How many draws a prediction or an export averages unasked."""
        return self.recipe.draws

    def log_likelihood(self, x: Any, *, draws: int = 100) -> np.ndarray:
        """log p(X) of each image in nats, for pixels on the scale of 0 to 1.

        It is estimated by importance sampling. On average it is too low, less so with more `draws`.
        On a backbone it is that of the image's features, and in closed form it is exact.
        """
        self._require_encoder()
        prior = self.mixture.log_density if self.recipe.learned_prior else log_normal

        def weigh(inputs: Tensor) -> Tensor:
            maps = self.modelled.to_unit(inputs)
            return likelihood.log_weights(self.encoder, self.decoder, prior, maps)

        count = check_whole(draws, "draws", 1, likelihood.MAX_DRAWS)
        if self.solved and self.solved.code:
            return self.solved.code.log_likelihood(self.modelled.inputs(x))
        return likelihood.estimate(weigh, self.modelled.inputs(x), count)
