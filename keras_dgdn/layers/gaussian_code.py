"""The Gaussian code: equation 8."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import noise
from keras_dgdn.layers.replicas import Tensor


def code_kl(mean: Tensor, log_deviation: Tensor) -> Tensor:
    """The KL term of equation 10 for each image: from N(mean, deviation²) to the prior N(0, I)."""
    return ops.sum(
        0.5 * (ops.square(mean) + ops.exp(2 * log_deviation) - 1) - log_deviation, axis=-1
    )


def log_normal(code: Tensor, mean: Tensor = 0.0, log_deviation: Tensor = 0.0) -> Tensor:
    """The log-density of each code under N(mean, deviation²)."""
    even = (code - mean) * ops.exp(-log_deviation)
    return -ops.sum((even * even + math.log(2 * math.pi)) / 2 + log_deviation, axis=-1)


@keras.saving.register_keras_serializable(package="keras_dgdn")
class GaussianCode(keras.layers.Layer):
    """Turns features into a Gaussian code (equation 8): a draw in training, the mean otherwise.

    The layer computes in float32 under mixed precision too.

    Args:
        units: The code's size, for a mean and log deviation that are linear in all the features.
            With None, each channel goes through a tanh MLP of its own, as in the paper, and the
            code has one value per input value.
        hidden_units: The width of each channel's MLP.
        kl_weight: The layer adds this times the batch's mean KL divergence from N(0, I) to the
            model's losses.
        seed: Fixes the draws and the initial weights.

    Input shape: `(batch, ..., channels)`.
    Output shape: `(batch, units)`.

    >>> tuple(GaussianCode(8)(keras.ops.ones((2, 3, 3, 5)), training=True).shape)
    (2, 8)
    """

    def __init__(
        self,
        units: int | None = None,
        *,
        hidden_units: int = 16,
        kl_weight: float = 1.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (units is not None and units < 1) or hidden_units < 1:
            raise ValueError(
                "Expected positive `units` and `hidden_units`. "
                f"Received: units={units!r}, hidden_units={hidden_units!r}"
            )
        self.units = units
        self.hidden_units = hidden_units
        self.kl_weight = kl_weight
        self.seed = seed
        self.generator = noise.Generator(seed)
        self.input_spec = keras.layers.InputSpec(min_ndim=2)

    def _weight(self, name: str, shape: tuple[int, ...], spread: float, value: float = 0) -> Any:
        seed = noise.derive(self.seed, len(self.weights))
        initializer = keras.initializers.RandomNormal(value, spread, seed)
        return self.add_weight(shape, initializer, name=name, autocast=False)

    def build(self, input_shape: Sequence[Any]) -> None:
        if None in input_shape[1:]:
            raise ValueError(f"Expected features of a fixed size. Received: {tuple(input_shape)}")
        channels, positions = input_shape[-1], math.prod(input_shape[1:-1])
        self._grid = (positions, channels)
        if self.units is None:
            hidden = self.hidden_units
            shape = (channels, positions, hidden)
            self.hidden_kernel = self._weight("hidden_kernel", shape, positions**-0.5)
            self.hidden_bias = self._weight("hidden_bias", (channels, 1, hidden), 0)
            kernel: tuple[int, ...] = (channels, hidden, positions)
        else:
            kernel = (positions * channels, self.units)
        size = (self.units or positions * channels,)
        self.mean_kernel = self._weight("mean_kernel", kernel, kernel[-2] ** -0.5)
        self.mean_bias = self._weight("mean_bias", size, 0)
        self.deviation_kernel = self._weight("deviation_kernel", kernel, 0)
        # Small noise at the start lets the layers above see the mean.
        self.deviation_bias = self._weight("deviation_bias", size, 0, -2.0)

    def distribution(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The code's mean and log deviation."""
        inputs = ops.cast(inputs, self.variable_dtype)
        kernels = (self.mean_kernel, self.deviation_kernel)
        size = math.prod(self._grid)
        if self.units is None:
            channels = ops.transpose(ops.reshape(inputs, (-1, *self._grid)), (2, 0, 1))
            hidden = ops.tanh(ops.matmul(channels, self.hidden_kernel) + self.hidden_bias)
            both = ops.transpose(ops.matmul(hidden, ops.concatenate(kernels, axis=2)), (1, 2, 0))
            mean, log_deviation = ops.split(ops.reshape(both, (-1, 2 * size)), 2, axis=1)
        else:
            flat = ops.reshape(inputs, (-1, size))
            mean, log_deviation = (ops.matmul(flat, kernel) for kernel in kernels)
        return mean + self.mean_bias, log_deviation + self.deviation_bias

    def draw(self, mean: Tensor, log_deviation: Tensor) -> Tensor:
        """A reparameterized draw, through which gradients pass."""
        epsilon = ops.cast(noise.normal(ops.shape(mean), self.generator), mean.dtype)
        return mean + ops.exp(log_deviation) * epsilon

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        mean, log_deviation = self.distribution(inputs)
        if self.kl_weight:
            self.add_loss(self.kl_weight * ops.mean(code_kl(mean, log_deviation)))
        code = self.draw(mean, log_deviation) if training else mean
        return ops.cast(code, self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (input_shape[0], self.units or math.prod(input_shape[1:]))

    def get_config(self) -> dict[str, Any]:
        names = ("units", "hidden_units", "kl_weight", "seed")
        return super().get_config() | {name: getattr(self, name) for name in names}
