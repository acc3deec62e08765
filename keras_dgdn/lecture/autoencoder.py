"""The plain autoencoder."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.lecture.dense_model import DenseModel
from keras_dgdn.training.terms import Term, bernoulli_cost


@keras.saving.register_keras_serializable(package="keras_dgdn")
class Autoencoder(DenseModel):
    """Trained by `fit(x)` on the pixels' cross-entropy alone. It has no prior, and so no samples.

    Args:
        image_shape: (height, width, channels).
        code_size: The code's size.
        hidden_units: The widths of the encoder's layers. The decoder mirrors them.
        seed: Fixes the initial weights and the order of the images.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        code_size: int = 32,
        hidden_units: Sequence[int] = (256,),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(image_shape, code_size, hidden_units, seed, ["reconstruction"], **kwargs)
        sizes = self.features.output_shape[1], self.code_size
        self.code = self._perceptron("code", 3, *sizes, last=None)

    def _mean(self, pixels: Tensor) -> Tensor:
        return self.code(self.features(pixels))

    def _terms(self, pixels: Tensor, labels: Any) -> dict[str, Term]:
        return {"reconstruction": Term(bernoulli_cost(pixels, self.decoder(self._mean(pixels))))}
