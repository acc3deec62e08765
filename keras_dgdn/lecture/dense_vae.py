"""The variational autoencoder with a Gaussian code and Bernoulli pixels."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_dgdn.checks import check_whole
from keras_dgdn.generative import likelihood
from keras_dgdn.layers.gaussian_code import code_kl, log_normal
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.lecture.dense_model import DenseModel
from keras_dgdn.training.terms import Term, bernoulli_cost

# The KL term's weight rises over this share of a run. At full weight from the start, it switches
# most of the code off before the decoder has found a use for it.
_WARM_UP = 0.3


@keras.saving.register_keras_serializable(package="keras_dgdn")
class DenseVAE(DenseModel):
    """Trained by `fit(x)` on the bound. Each step draws black and white pixels from grey ones.

    Args:
        image_shape: (height, width, channels).
        code_size: The code's size.
        hidden_units: The widths of the encoder's layers. The decoder mirrors them.
        seed: Fixes the initial weights, the order of the images and every draw.
    """

    recipe = dataclasses.replace(DenseModel.recipe, image_batch_size=250)

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        code_size: int = 32,
        hidden_units: Sequence[int] = (256, 256),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        terms = ["reconstruction", "code_kl"]
        super().__init__(image_shape, code_size, hidden_units, seed, terms, **kwargs)
        self.code = self._gaussian_code()

    def posterior(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The code's mean and log deviation, for rows of pixels."""
        return self.code.distribution(self.features(pixels))

    def _mean(self, pixels: Tensor) -> Tensor:
        return self.posterior(pixels)[0]

    def _terms(self, pixels: Tensor, labels: Any) -> dict[str, Term]:
        posterior = self.posterior(pixels := self.binarized(pixels))
        cost = bernoulli_cost(pixels, self.decoder(self.code.draw(*posterior)))
        weight = keras.ops.minimum(1.0, 0.1 + self.objective.progress / _WARM_UP)
        return {"reconstruction": Term(cost), "code_kl": Term(code_kl(*posterior), weight)}

    def sample(self, n: int, *, seed: int | None = None) -> np.ndarray:
        """`n` images, decoded from codes that are drawn from N(0, I)."""
        shape = check_whole(n, "n", 1), self.code_size
        return self.decode(self._random(seed).standard_normal(shape))

    def log_likelihood(self, x: Any, *, draws: int = 100) -> np.ndarray:
        """log p(X) of each black and white image, in nats, by importance sampling."""

        def weigh(images: Tensor) -> Tensor:
            posterior = self.posterior(pixels := self.flat_pixels(images))
            code = self.code.draw(*posterior)
            ratio = log_normal(code) - log_normal(code, *posterior)
            return ratio - bernoulli_cost(pixels, self.decoder(code))

        count = check_whole(draws, "draws", 1, likelihood.MAX_DRAWS)
        return likelihood.estimate(weigh, self.modelled.inputs(x), count)
