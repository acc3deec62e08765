"""The decoder, a deep generative deconvolutional network: equations 1 to 4."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_dgdn.layers import StochasticUnpooling2D, blocks, noise
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.layers.stochastic_pooling import switch_kl
from keras_dgdn.models.architectures import Stage
from keras_dgdn.models.encoder import kernel_initializer
from keras_dgdn.models.part import Part, with_every_gradient
from keras_dgdn.models.switch_prior import SwitchPrior
from keras_dgdn.training import terms
from keras_dgdn.training.recipes import Recipe

# For each stage: its switches, a NumPy generator to draw them from the prior, or None for the
# prior's mean. None also stands for that in every stage.
Switches = Sequence[Any] | None
_PIXEL_CHANNELS = 4


class Decoded(NamedTuple):
    """One pass down the decoder. `log_p` has an entry per stage, None where it has no switches."""

    output: Tensor  # The pixels' mean or, for Bernoulli pixels, their logits
    log_p: list[Any]


def deconvolve(maps: Tensor, dictionary: Tensor, padding: str) -> Tensor:
    """`conv_transpose`, several times faster where it gives pixels.

    A CPU computes 16 channels as soon as one. So each of the kernel's rows gets channels of its
    own, and the results are shifted and added.
    """
    height, width, channels, filters = dictionary.shape
    if channels > _PIXEL_CHANNELS:
        return ops.conv_transpose(maps, dictionary, padding=padding, data_format="channels_last")
    flat = ops.reshape(ops.transpose(dictionary, (1, 0, 2, 3)), (1, width, -1, filters))
    rows = ops.conv_transpose(maps, flat, padding=padding, data_format="channels_last")
    total = blocks.total(
        [
            ops.pad(row, [(0, 0), (i, height - 1 - i), (0, 0), (0, 0)])
            for i, row in enumerate(ops.split(rows, height, axis=3))
        ]
    )
    top = (height - 1) // 2
    return total if padding == "valid" else total[:, top : top + maps.shape[1]]


class DecoderStage(keras.layers.Layer):
    """Unpool (equation 2), then convolve with the dictionary (equations 1 and 3)."""

    def __init__(self, stage: Stage, recipe: Recipe, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.padding, self.pool_size, self.map_size = stage.padding, stage.pool, stage.map_shape[:2]
        self.unpool = self.prior = None
        if stage.pool > 1 and recipe.pooling != "max":
            self.unpool = StochasticUnpooling2D(
                stage.pool,
                padding="same",
                output_size=self.map_size,
                seed=noise.derive(seed, 2),  # Several processes must start from one state.
                dtype=self.dtype_policy,
                name="unpool",
            )
            self.unpool.build((None, *stage.output_shape))
            self.prior = SwitchPrior(
                stage,
                recipe.learned_prior,
                noise.derive(seed, 1),
                dtype=self.dtype_policy,
                name="prior",
            )
        channels, filters = stage.input_shape[2], stage.map_shape[2]
        # How many values add up to one output, on average.
        overlap = math.prod((*stage.kernel, *stage.output_shape)) / math.prod(stage.input_shape[:2])
        start = kernel_initializer(recipe, 2 * overlap, noise.derive(seed, 0))
        self.dictionary = self.add_weight(
            (*stage.kernel, channels, filters), start, name="dictionary"
        )
        self.bias = (
            self.add_weight((channels,), "zeros", name="bias") if recipe.normalization else None
        )
        self.built = True

    def _unpool_to_centre(self, maps: Tensor) -> Tensor:
        """VAE-d's unpooling. A block's centre is in the map even where the block is padded."""
        size = self.pool_size
        places = [ops.zeros_like(maps)] * size**2
        places[(size - 1) // 2 * (size + 1)] = maps
        return blocks.join(places, (size, size), self.map_size, "same")

    def descend(self, maps: Tensor, switches: Any) -> tuple[Tensor, list[Tensor] | None]:
        """The maps below, and the switches' prior. `switches` is as in `Switches`."""
        log_p = None
        if self.unpool and self.prior:
            log_p = self.prior.log_probabilities(maps)
            if isinstance(switches, np.random.Generator | None):
                switches = self.prior.choose(log_p, switches)
            maps = self.unpool(maps, switches)
        elif self.pool_size > 1:
            maps = self._unpool_to_centre(maps)
        return self(maps), log_p

    def call(self, maps: Tensor) -> Tensor:
        maps = deconvolve(maps, self.dictionary, self.padding)
        return maps if self.bias is None else maps + self.bias


@keras.saving.register_keras_serializable(package="keras_dgdn")
class Decoder(Part):
    """The generative model p(X | s, z). As a layer, it turns codes into raw pixels.

    Its other methods give pixels that run from 0 to 1.
    """

    def __init__(
        self, stages: Sequence[Stage], recipe: Recipe, seed: int | None, **kwargs: Any
    ) -> None:
        super().__init__(stages, recipe, seed, **kwargs)
        self.top_shape = stages[-1].output_shape
        self.code_size = recipe.code_size or math.prod(self.top_shape)
        self.activation = keras.activations.get(recipe.activation)
        self.bernoulli, self.expand = recipe.pixels == "bernoulli", None
        if recipe.code_size:
            start = kernel_initializer(recipe, self.code_size, noise.derive(seed, 0))
            self.expand = keras.layers.Dense(
                math.prod(self.top_shape),
                self.activation,
                kernel_initializer=start,
                dtype=self.dtype_policy,
                name="expand",
            )
            self.expand.build((None, self.code_size))
        self.stages = [
            DecoderStage(
                stage, recipe, noise.derive(seed, i), dtype=self.dtype_policy, name=f"stage_{i}"
            )
            for i, stage in enumerate(stages, start=1)
        ]
        start = keras.initializers.Constant(math.log(recipe.precision))
        self.log_precision = self.add_weight(
            (), start, trainable=not self.bernoulli, name="log_precision", autocast=False
        )
        self.built = True

    def call(self, codes: Tensor, training: bool | None = False) -> Tensor:
        self.modelled.require_pixels("decoder")
        pixels = self.modelled.pixel_scale.to_raw(self.decode(ops.cast(codes, self.compute_dtype)))
        return with_every_gradient(self, pixels) if training else pixels

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        self.modelled.require_pixels("decoder")
        return input_shape[0], *self.modelled.image_shape

    def trace(self, code: Tensor, switches: Switches = None) -> Decoded:
        """From the code down to the pixels."""
        maps = ops.reshape(self.expand(code) if self.expand else code, (-1, *self.top_shape))
        priors: list[Any] = []
        for level, stage in reversed(list(enumerate(self.stages))):
            maps, log_p = stage.descend(maps, switches[level] if switches else None)
            priors.insert(0, log_p)
            maps = self.activation(maps) if level else maps
        return Decoded(ops.cast(maps, "float32"), priors)

    def mean(self, output: Tensor) -> Tensor:
        """The pixels' mean for a `Decoded.output`."""
        return ops.sigmoid(output) if self.bernoulli else output

    def decode(self, code: Tensor, switches: Switches = None) -> Tensor:
        """The pixels' mean."""
        return self.mean(self.trace(code, switches).output)

    def switch_kl(self, posterior: Any, decoded: Decoded) -> Tensor:
        """The KL term of all the stages' switches, for each image."""
        pairs = zip(posterior.pooled, decoded.log_p, strict=True)
        return sum(switch_kl(pooled.log_q, log_p) for pooled, log_p in pairs if pooled)

    def cost(self, pixels: Tensor, output: Tensor) -> Tensor:
        """Minus log p(X | s, z) for each image."""
        if self.bernoulli:
            return terms.bernoulli_cost(pixels, output)
        return terms.reconstruction_cost(pixels, output, self.log_precision)
