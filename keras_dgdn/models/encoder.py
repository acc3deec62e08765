"""The encoder: equations 5 to 8."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import keras
from keras import ops

from dgdn_runtime import InputError
from keras_dgdn.layers import GaussianCode, StochasticPooling2D, noise
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.layers.stochastic_pooling import Pooled
from keras_dgdn.models.architectures import Stage
from keras_dgdn.models.part import Part, with_every_gradient
from keras_dgdn.training.optimizer import FILTERS
from keras_dgdn.training.recipes import Recipe


class Posterior(NamedTuple):
    """A draw from q(s, z | X). `pooled` has an entry per stage, None where it has no switches."""

    code: Tensor
    mean: Tensor
    log_deviation: Tensor
    pooled: list[Pooled | None]
    top: Tensor

    def switches(self) -> list[Tensor | None]:
        """The switches that each stage drew, from the lowest up."""
        return [drawn and drawn.switches for drawn in self.pooled]


def kernel_initializer(recipe: Recipe, fan_in: float, seed: int | None) -> Any:
    """Weights that keep the activations' variance from stage to stage."""
    gain = 1 if recipe.activation == "linear" else 2
    return keras.initializers.RandomNormal(0, math.sqrt(gain / fan_in), seed)


class EncoderStage(keras.layers.Layer):
    """Convolve (equations 5 and 7), pool (equation 6), normalize, activate.

    Normalization follows pooling, where it has a fraction of the values to work on. It has no
    learned scale, so its factor is positive and folds through max pooling into the kernel.
    """

    def __init__(self, stage: Stage, recipe: Recipe, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.padding, self.pool_size = stage.padding, stage.pool
        self.pooled_shape = stage.output_shape
        self.activation = keras.activations.get(recipe.activation)
        self.straight_through = recipe.estimator == "straight_through"
        shape = (*stage.kernel, stage.input_shape[2], stage.map_shape[2])
        start = kernel_initializer(recipe, math.prod(shape[:3]), noise.derive(seed, 0))
        self.kernel = self.add_weight(shape, start, name=FILTERS)
        self.pool = self.norm = None
        if stage.pool > 1 and recipe.pooling != "max":
            self.pool = StochasticPooling2D(
                stage.pool,
                logits=recipe.pooling,
                padding="same",
                inference=recipe.inference,
                initial_scale=recipe.pool_scale,
                trainable=recipe.pooling == "mlp",
                seed=noise.derive(seed, 1),
                dtype=self.dtype_policy,
                name="pool",
            )
            self.pool.build((None, *stage.map_shape))
            if recipe.pooling == "mlp" and recipe.mlp_scale:
                self.pool.hidden_kernel.assign(ops.eye(stage.pool**2))
                self.pool.logit_kernel.assign(recipe.mlp_scale * ops.eye(stage.pool**2))
        if recipe.normalization:
            self.norm = keras.layers.BatchNormalization(
                momentum=0.8,
                scale=False,
                synchronized=_mirrored(),
                dtype=self.dtype_policy,
                name="norm",
            )
            self.norm.build((None, *stage.output_shape))
        self.built = True

    def filters(self) -> Tensor:
        """Normalization makes a filter's length free, and the switches' KL term would shrink it."""
        kernel = ops.cast(self.kernel, self.variable_dtype)
        if not (self.norm and self.pool):
            return kernel
        return kernel * ops.rsqrt(ops.sum(ops.square(kernel), axis=(0, 1, 2)) + 1e-12)

    def _convolve(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        inputs, kernel = ops.cast(inputs, self.compute_dtype), ops.cast(kernel, self.compute_dtype)
        return ops.conv(inputs, kernel, padding=self.padding, data_format="channels_last")

    def max_pool(self, maps: Tensor) -> Tensor:
        """Each block's largest value."""
        size = self.pool_size
        return maps if size == 1 else ops.max_pool(maps, size, size, "same", "channels_last")

    def finish(self, pooled: Tensor, training: bool = False) -> Tensor:
        """Normalize and activate."""
        return self.activation(self.norm(pooled, training=training) if self.norm else pooled)

    def draw(self, inputs: Tensor, traced: Any, training: bool) -> tuple[Tensor, Pooled | None]:
        """Pool at random, and keep the switches of the first `traced` images; of all with None."""
        kernel = self.filters()
        if self.pool is None:
            return self.finish(self.max_pool(self._convolve(inputs, kernel)), training), None
        if isinstance(traced, int) and not traced:
            values = self.pool.draw_values(self._convolve(inputs, kernel))
            return self.finish(values, training), None
        first, rest = (inputs, None) if traced is None else _split(inputs, traced)
        pooled = self.pool.draw(self._convolve(first, kernel), self.straight_through)
        values = pooled.values
        if rest is not None:
            others = self.pool.draw_values(self._convolve(rest, kernel))
            values = ops.concatenate([values, others])
        return self.finish(values, training), pooled

    def maps(self, inputs: Tensor, rescale: Any = None, refold: Any = None) -> Tensor:
        """The convolution of `inputs`, with affine maps before and after folded into its weights.

        `rescale` is a (factor, offset) for the inputs and `refold` one for each output channel.
        """
        kernel, bias = self.filters(), None
        if rescale is not None:
            factor, offset = rescale
            if self.padding == "valid":
                bias = offset * ops.sum(kernel, axis=(0, 1, 2))
            else:  # The padding's zeros must not be shifted.
                inputs = inputs + offset / factor
            kernel = kernel * factor
        if refold is not None:
            factor, offset = refold
            kernel, bias = kernel * factor, offset if bias is None else bias * factor + offset
        maps = self._convolve(inputs, kernel)
        return maps if bias is None else maps + ops.cast(bias, maps.dtype)

    def _refold(self) -> tuple[Tensor, Tensor] | None:
        if not self.norm:
            return None
        factor = ops.rsqrt(self.norm.moving_variance + self.norm.epsilon)
        return factor, self.norm.beta - self.norm.moving_mean * factor

    def transposed(self, weights: Tensor) -> Tensor:
        """The weights on the inputs that give what `weights` do on the `normalized` maps.

        The kernel has the values and the order of an export's convolution, so it is stored once.
        """
        kernel = self.filters() * refold[0] if (refold := self._refold()) else self.filters()
        if tuple(weights.shape[1:3]) == (1, 1) and self.padding == "valid":  # This is faster.
            height, width, channels, filters = kernel.shape
            flat = ops.reshape(ops.transpose(kernel, (3, 2, 0, 1)), (filters, -1))
            found = ops.matmul(ops.reshape(weights, (-1, filters)), flat)
            return ops.transpose(ops.reshape(found, (-1, channels, height, width)), (0, 2, 3, 1))
        return ops.conv_transpose(
            weights, kernel, padding=self.padding, data_format="channels_last"
        )

    def infer(self, inputs: Tensor, rescale: Any = None) -> Tensor:
        """The stage's output without noise."""
        if self.pool and (self.pool.logits, self.pool.inference) != ("activation", "mode"):
            return self.finish(self.pool.infer(self.maps(inputs, rescale)))
        return self.activation(self.max_pool(self.normalized(inputs, rescale)))

    def normalized(self, inputs: Tensor, rescale: Any = None) -> Tensor:
        """`maps`, with the normalization folded in."""
        return self.maps(inputs, rescale, self._refold())


def _split(maps: Tensor, count: Any) -> list[Tensor]:
    """The first `count` images and the rest. A split's gradient is far cheaper than two slices'."""
    if isinstance(count, int) and maps.shape[0] is not None:
        return ops.split(maps, [count])
    return [maps[:count], maps[count:]]


def _mirrored() -> bool:
    """Whether layers are being made for several `tf.distribute` replicas."""
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return bool(tf.distribute.get_strategy().num_replicas_in_sync > 1)


@keras.saving.register_keras_serializable(package="keras_dgdn")
class Encoder(Part):
    """The recognition model q(s, z | X). As a layer, it turns raw pixels into the code's mean.

    Its other methods take pixels that run from 0 to 1.

    Attributes:
        in_closed_form: In a model on a backbone, what gives the codes of some inputs instead.
    """

    in_closed_form: Callable[[Tensor], Tensor] | None = None

    def __init__(
        self, stages: Sequence[Stage], recipe: Recipe, seed: int | None, **kwargs: Any
    ) -> None:
        super().__init__(stages, recipe, seed, **kwargs)
        self.centre = 0.5 if recipe.normalization else recipe.centre
        self.stages = [
            EncoderStage(
                stage, recipe, noise.derive(seed, i), dtype=self.dtype_policy, name=f"stage_{i}"
            )
            for i, stage in enumerate(stages, start=1)
        ]
        if not recipe.top_activation:
            self.stages[-1].activation = keras.activations.linear
        self.code = GaussianCode(
            recipe.code_size, kl_weight=0, seed=noise.derive(seed, 0), dtype="float32", name="code"
        )
        self.averaged, top = stages[-1].averaged, stages[-1].output_shape
        if self.averaged and not recipe.code_size:
            raise InputError("Expected a recipe with a `code_size` for /mean. Found: None.")
        self.code.build((None, *(top[2:] if self.averaged else top)))
        start = self.code.deviation_bias
        start.assign(ops.full(start.shape, math.log(recipe.code_deviation), start.dtype))
        self.built = True

    def call(self, images: Tensor, training: bool | None = False) -> Tensor:
        inputs, learning = self.modelled.unpacked(images), training and self.trainable
        if self.in_closed_form:
            mean = self.in_closed_form(inputs)
        elif learning:
            mean = self.draw(self.modelled.to_unit(inputs), 0, True).mean
        else:
            maps, scale = self.modelled.for_encoder(inputs)
            mean = self.infer(maps, *scale)
        return with_every_gradient(self, mean) if learning else mean

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return input_shape[0], self.recipe.code_size or math.prod(self.layout[-1].output_shape)

    def distribution(self, top: Tensor) -> tuple[Tensor, Tensor]:
        """The code's mean and log deviation for the top map."""
        return self.code.distribution(ops.mean(top, axis=(1, 2)) if self.averaged else top)

    def draw(self, pixels: Tensor, traced: Any = None, training: bool = False) -> Posterior:
        """Draw switches and a code. Only the first `traced` images keep their switches."""
        maps, pooled = pixels - self.centre, []
        for stage in self.stages:
            maps, drawn = stage.draw(maps, traced, training)
            pooled.append(drawn)
        mean, log_deviation = self.distribution(maps)
        return Posterior(self.code.draw(mean, log_deviation), mean, log_deviation, pooled, maps)

    def expect(self, pixels: Tensor) -> Posterior:
        """Like `draw`, with each switch and the code replaced by its mean."""
        maps, pooled = pixels - self.centre, []
        for stage in self.stages:
            pooled.append(own := stage.pool.expect(stage.maps(maps)) if stage.pool else None)
            maps = stage.finish(own.values) if own else stage.infer(maps)
        mean, log_deviation = self.distribution(maps)
        return Posterior(mean, mean, log_deviation, pooled, maps)

    def likeliest_top(self, pixels: Tensor, training: bool) -> Tensor:
        """The top map by max pooling, in a pass that can also train the normalization."""
        maps = pixels - self.centre
        for stage in self.stages:
            maps = stage.finish(stage.max_pool(stage.maps(maps)), training)
        return maps

    def upper_maps(self, images: Tensor, factor: Tensor, offset: Tensor) -> list[Tensor]:
        """As `infer_top`, after the map below the last stage before and after its pooling."""
        maps, rescale = images, cast(Any, (factor, offset - self.centre))
        *lowest, below, last = self.stages
        for stage in lowest:
            maps, rescale = stage.infer(maps, rescale), None
        pooled = below.infer(maps, rescale)
        return [below.activation(below.normalized(maps, rescale)), pooled, last.infer(pooled)]

    def infer_top(self, images: Tensor, factor: Tensor, offset: Tensor) -> Tensor:
        """The top map without noise, for images whose pixels are `images * factor + offset`."""
        maps = self.stages[0].infer(images, (factor, offset - self.centre))
        for stage in self.stages[1:]:
            maps = stage.infer(maps)
        return maps

    def infer(self, images: Tensor, factor: Tensor, offset: Tensor) -> Tensor:
        """The code's mean for that map."""
        return self.distribution(self.infer_top(images, factor, offset))[0]

    def infer_switches(self, pixels: Tensor) -> tuple[Tensor, list[Tensor | None]]:
        """The code's mean and each stage's most likely switches."""
        maps, switches = pixels - self.centre, []
        for stage in self.stages:
            switches.append(stage.pool.infer_switches(stage.maps(maps)) if stage.pool else None)
            maps = stage.infer(maps)
        return self.distribution(maps)[0], switches
