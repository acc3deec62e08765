"""What the dense models share: a perceptron each way, and Bernoulli pixels."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.checks import check_codes, check_whole
from keras_dgdn.layers import GaussianCode, noise, replicas
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.image_model import Answer, ImageModel
from keras_dgdn.training.recipes import Recipe
from keras_dgdn.training.terms import Ledger, Term


class DenseModel(ImageModel):
    """Subclasses give `_mean` and `_terms`, and may add `conditions` inputs to both perceptrons."""

    head: Any = None
    # Only the fields that `fit` and the optimizer read have any effect.
    recipe = Recipe(batch_size=100, image_batch_size=100, steps=30_000, muon=0.0, weight_decay=0.02)

    def __init__(
        self,
        image_shape: Sequence[int],
        code_size: int,
        hidden_units: Sequence[int],
        seed: int | None,
        terms: Sequence[str],
        conditions: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(image_shape, seed, dtype="float32", **kwargs)
        self.code_size = check_whole(code_size, "code_size", 1)
        self.size = math.prod(self.image_shape)
        widths = [check_whole(n, "hidden_units", 1) for n in np.atleast_1d(hidden_units).tolist()]
        self.hidden_units = tuple(widths)
        self.features = self._perceptron("features", 0, self.size + conditions, *widths)
        sizes = self.code_size + conditions, *widths[::-1], self.size
        self.decoder = self._perceptron("decoder", 1, *sizes, last=None)
        self.objective = Ledger(name="objective")
        self.objective.open(terms)
        self.generator = noise.Generator(self._seed(2))
        self.built = True

    def _perceptron(self, name: str, part: int, *sizes: int, last: Any = "silu") -> Any:
        layers = [keras.Input(sizes[:1], dtype="float32")]
        for i, units in enumerate(sizes[1:], start=2):
            start = keras.initializers.GlorotUniform(noise.derive(self._seed(part), i))
            activation = last if i == len(sizes) else "silu"
            layers.append(
                keras.layers.Dense(units, activation, kernel_initializer=start, dtype="float32")
            )
        return keras.Sequential(layers, name=name)

    def _gaussian_code(self) -> GaussianCode:
        code = GaussianCode(self.code_size, kl_weight=0, seed=self._seed(3), dtype="float32")
        code.build(self.features.output_shape)
        return code

    def flat_pixels(self, images: Tensor) -> Tensor:
        """Each image as one row of pixels from 0 to 1."""
        return ops.reshape(self.modelled.to_unit(images), (-1, self.size))

    def binarized(self, pixels: Tensor) -> Tensor:
        """Each pixel is white with its own value as the chance."""
        return ops.cast(noise.uniform(ops.shape(pixels), self.generator) < pixels, "float32")

    def _to_images(self, inputs: Tensor) -> Tensor:
        means = ops.reshape(ops.sigmoid(self.decoder(inputs)), (-1, *self.image_shape))
        return self.pixel_scale.to_raw(means)

    def answering(self) -> Answer:
        """The function that an export computes."""
        return lambda images: {"code": self._mean(self.flat_pixels(images))}

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        return self._mean(self.flat_pixels(inputs))

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        terms: dict[str, Term] = self._terms(self.flat_pixels(x), y)
        self.objective.record(terms)
        return sum(ops.mean(t.weight * t.shares()) for t in terms.values()) / replicas.count()

    def encode(self, x: Any) -> np.ndarray:
        """Each image's code, or its mean: (n, code size)."""
        return self.modelled.in_batches(
            lambda batch: self._mean(self.flat_pixels(batch)), self.modelled.inputs(x)
        )

    def decode(self, codes: Any) -> np.ndarray:
        """Each code's image: the chance that each pixel is white, on the training pixels' scale."""
        return self.modelled.in_batches(self._to_images, check_codes(codes, self.code_size))

    def reconstruct(self, x: Any) -> np.ndarray:
        """Each image, encoded and decoded."""
        return self.decode(self.encode(x)).reshape(np.shape(x))

    def export(self, filepath: Any, format: str = "onnx") -> None:
        """Write the encoder as an ONNX file."""
        self._export(filepath, format)

    def get_config(self) -> dict[str, Any]:
        sizes = {"code_size": self.code_size, "hidden_units": self.hidden_units}
        return super().get_config() | sizes
