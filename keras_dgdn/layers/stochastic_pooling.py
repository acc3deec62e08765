"""Stochastic pooling: equation 6."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_dgdn.layers import blocks, noise
from keras_dgdn.layers.replicas import Tensor


class Pooled(NamedTuple):
    """One draw of a pooling layer, with what the variational bound needs to know about it."""

    values: Tensor
    switches: Tensor
    log_probability: Tensor  # log q(z | x) of each image's switches
    log_q: list[Tensor]  # Of each place, in the form of `blocks.cut`


def switch_kl(log_q: Sequence[Tensor], log_p: Sequence[Tensor]) -> Tensor:
    """The switches' KL term of equation 10 for each image, from each place's log-probabilities."""
    each = blocks.total([ops.exp(q) * (q - p) for q, p in zip(log_q, log_p, strict=True)])
    return ops.sum(each, axis=(1, 2, 3))


@keras.saving.register_keras_serializable(package="keras_dgdn")
class StochasticPooling2D(keras.layers.Layer):
    """Keeps one randomly drawn value, the switch's, from each block of each channel (equation 6).

    In training the switch is drawn from a softmax over the block, and the logits learn through a
    straight-through gradient. Otherwise the layer is deterministic. Blocks do not overlap.

    Args:
        pool_size: The block's size: one integer, or (rows, columns).
        logits: `"activation"` for the activations times a learned scale per channel, or `"mlp"`
            for the paper's W1 tanh(W2 block), shared by all blocks and channels.
        return_switches: Whether to return `(pooled, switches)`. The switches have the shape of the
            input, with a single 1 per block.
        padding: `"valid"` drops a partial block at the edge, `"same"` pools it.
        inference: Outside training, `"mode"` keeps the most likely place, which with
            `"activation"` logits is max pooling, and `"mean"` gives the expected value. The
            switches are the most likely ones in both cases.
        hidden_units: The MLP's width. By default, the number of places in a block.
        initial_scale: Where the scale of `"activation"` logits starts. Larger is nearer to max
            pooling.
        seed: Fixes the draws and the MLP's initial weights.

    Input shape: `(batch, height, width, channels)`.
    Output shape: that of `MaxPooling2D(pool_size, padding=padding)`.

    >>> pool = StochasticPooling2D(2, return_switches=True)
    >>> pooled, switches = pool(keras.ops.ones((1, 4, 6, 3)), training=True)
    >>> tuple(pooled.shape), int(keras.ops.sum(switches))
    ((1, 2, 3, 3), 18)
    """

    def __init__(
        self,
        pool_size: int | Sequence[int] = 2,
        *,
        logits: str = "activation",
        return_switches: bool = False,
        padding: str = "valid",
        inference: str = "mode",
        hidden_units: int | None = None,
        initial_scale: float = 3.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if logits not in ("activation", "mlp"):
            raise ValueError(f"Expected `logits` to be 'activation' or 'mlp'. Received: {logits!r}")
        if inference not in ("mode", "mean"):
            raise ValueError(
                f"Expected `inference` to be 'mode' or 'mean'. Received: {inference!r}"
            )
        if initial_scale <= 0:
            raise ValueError(f"Expected a positive `initial_scale`. Received: {initial_scale!r}")
        self.pool_size = blocks.as_pair(pool_size, "pool_size")
        self.logits = logits
        self.return_switches = return_switches
        self.padding = blocks.check_padding(padding)
        self.inference = inference
        self.hidden_units = hidden_units
        self.initial_scale = initial_scale
        self.seed = seed
        self.generator = noise.Generator(seed)
        self.input_spec = keras.layers.InputSpec(ndim=4)

    def build(self, input_shape: Sequence[Any]) -> None:
        if 0 in self._pooled_shape(input_shape)[1:3]:
            raise ValueError(
                f"Expected maps at least as large as the pool, {self.pool_size}. "
                f"Received shape: {tuple(input_shape)}"
            )
        if self.logits == "activation":
            start = keras.initializers.Constant(math.log(self.initial_scale))
            self.log_scale = self._weight("log_scale", (input_shape[-1],), start)
            return
        places = math.prod(self.pool_size)
        hidden = self.hidden_units or places
        first, second = (
            keras.initializers.GlorotUniform(noise.derive(self.seed, i)) for i in range(2)
        )
        self.hidden_kernel = self._weight("hidden_kernel", (hidden, places), first)
        self.logit_kernel = self._weight("logit_kernel", (places, hidden), second)

    def _weight(self, name: str, shape: tuple[int, ...], initializer: Any) -> keras.Variable:
        # Logits feed a KL term, so they stay in float32 under mixed precision.
        return self.add_weight(shape, initializer, name=name, autocast=False)

    def _cut(self, maps: Tensor) -> tuple[list[Tensor], list[Tensor] | None]:
        inside = blocks.inside(ops.shape(maps)[1:3], self.pool_size, self.padding)
        return blocks.cut(maps, self.pool_size, self.padding), inside

    def _mlp(self, columns: Tensor) -> Tensor:
        return ops.matmul(self.logit_kernel, ops.tanh(ops.matmul(self.hidden_kernel, columns)))

    def _logits(self, places: list[Tensor], inside: list[Tensor] | None) -> list[Tensor]:
        """The vector η of section 2.2 for each block, shifted so that its largest entry is 0."""
        places = [ops.cast(place, self.variable_dtype) for place in places]
        if self.logits == "activation":
            scale = ops.exp(self.log_scale)
            logits = [place * scale for place in places]
        else:
            flat = self._mlp(ops.reshape(ops.stack(places), (len(places), -1)))
            logits = ops.unstack(ops.reshape(flat, (len(places), *ops.shape(places[0]))))
        return blocks.shift(logits, inside)

    def _reached(self, logits: list[Tensor], uniform: Tensor) -> list[Tensor]:
        weights = [ops.exp(ops.stop_gradient(logit)) for logit in logits]
        return blocks.draw(weights, ops.cast(uniform, logits[0].dtype))

    def _join(self, switches: list[Tensor], maps: Tensor) -> Tensor:
        return blocks.join(switches, self.pool_size, ops.shape(maps)[1:3], self.padding)

    def draw_values(self, maps: Tensor) -> Tensor:
        """Draw pooled values alone, with no gradient for the logits. The cheapest draw.

        The images share one field of random numbers, which each turns by an amount of its own. An
        image's switches are still independent of each other and exactly distributed.
        """
        places, inside = self._cut(maps)
        batch, *field = ops.shape(places[0])
        turned = noise.uniform((1, *field), self.generator)
        turned = turned + noise.uniform((batch, 1, 1, 1), self.generator)
        logits = self._logits(places, inside)
        return blocks.pick(self._reached(logits, turned - ops.floor(turned)), places)

    def draw(self, maps: Tensor, straight_through: bool = True) -> Pooled:
        """Draw switches. Without `straight_through`, only their log-probability has a gradient."""
        places, inside = self._cut(maps)
        logits = self._logits(places, inside)
        log_q = blocks.normalize(logits)
        uniform = noise.uniform(ops.shape(log_q[0]), self.generator)
        switches = blocks.one_hot(self._reached(logits, uniform), log_q[0])
        log_probability = blocks.weighted_total(switches, log_q)
        if straight_through:
            soft = [ops.exp(log) for log in log_q]
            switches = [z + (q - ops.stop_gradient(q)) for z, q in zip(switches, soft, strict=True)]
        switches = [ops.cast(z, maps.dtype) for z in switches]
        return Pooled(
            blocks.weighted_total(switches, places),
            self._join(switches, maps),
            ops.sum(log_probability, axis=(1, 2, 3)),
            log_q,
        )

    def expect(self, maps: Tensor) -> Pooled:
        """The mean of `draw`. It has no noise, and no jump where two places are equally likely."""
        places, inside = self._cut(maps)
        log_q = blocks.normalize(self._logits(places, inside))
        shares = [ops.cast(ops.exp(log), maps.dtype) for log in log_q]
        return Pooled(blocks.weighted_total(shares, places), self._join(shares, maps), None, log_q)

    def stack(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The value and the logit at each place of each block, both (batch, places, blocks)."""
        maps = ops.cast(maps, self.variable_dtype)
        values = blocks.stack(maps, self.pool_size, self.padding)
        if self.logits == "mlp":
            logits = self._mlp(values)
        else:
            logits = values * ops.tile(ops.exp(self.log_scale), values.shape[2] // maps.shape[3])
        if blocks.inside(maps.shape[1:3], self.pool_size, self.padding):
            real = blocks.stack(ops.ones((1, *maps.shape[1:])), self.pool_size, self.padding)
            logits = logits + blocks.NEVER * (1 - real)
        return values, logits

    def _most_likely(self, logits: list[Tensor]) -> list[Tensor]:
        """In the form that `blocks.draw` returns. The first of equal places wins."""
        return list(itertools.accumulate((logit >= 0 for logit in logits[:-1]), ops.logical_or))

    def infer(self, maps: Tensor) -> Tensor:
        """The pooled values outside training."""
        if self.logits == "activation" and self.inference == "mode":
            size = self.pool_size
            return ops.max_pool(maps, size, size, self.padding, data_format="channels_last")
        places, inside = self._cut(maps)
        logits = self._logits(places, inside)
        if self.inference == "mode":
            return blocks.pick(self._most_likely(logits), places)
        weights = [ops.exp(logit) for logit in logits]
        weighted = [w * ops.cast(place, w.dtype) for w, place in zip(weights, places, strict=True)]
        return ops.cast(blocks.total(weighted) / blocks.total(weights), maps.dtype)

    def infer_switches(self, maps: Tensor) -> Tensor:
        """The most likely switches."""
        places, inside = self._cut(maps)
        reached = self._most_likely(self._logits(places, inside))
        return self._join(blocks.one_hot(reached, places[0]), maps)

    def call(self, inputs: Tensor, training: bool | None = False) -> Any:
        if training:
            drawn = self.draw(inputs)
            return (drawn.values, drawn.switches) if self.return_switches else drawn.values
        values = self.infer(inputs)
        return (values, self.infer_switches(inputs)) if self.return_switches else values

    def _pooled_shape(self, shape: Sequence[Any]) -> tuple[Any, ...]:
        sides = zip(shape[1:3], self.pool_size, strict=True)
        return (shape[0], *(blocks.pooled_size(n, p, self.padding) for n, p in sides), shape[3])

    def compute_output_shape(self, input_shape: Sequence[Any]) -> Any:
        pooled = self._pooled_shape(input_shape)
        return (pooled, tuple(input_shape)) if self.return_switches else pooled

    def get_config(self) -> dict[str, Any]:
        names = "pool_size logits return_switches padding inference hidden_units initial_scale seed"
        return super().get_config() | {name: getattr(self, name) for name in names.split()}
