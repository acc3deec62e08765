"""The Bayesian support vector machine: equation 9."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers.replicas import Tensor


def log_pseudo_likelihood(margin: Tensor, gamma: float) -> Tensor:
    """The log of the left side of equation 9, where `margin` is y βᵀs."""
    return -2 * gamma * ops.relu(1 - margin)


def mixture_density(margin: Tensor, scale: Tensor, gamma: float) -> Tensor:
    """The integrand on the right side of equation 9, where `scale` is λ."""
    exponent = -gamma * (1 + scale - margin) ** 2 / (2 * scale)
    return ops.sqrt(gamma / (2 * math.pi * scale)) * ops.exp(exponent)


def label_indicators(labels: Tensor, classes: int) -> Tensor:
    """One-hot rows, all zero for the label -1, on which backends' `one_hot` disagree."""
    labels = ops.reshape(ops.cast(labels, "int32"), (-1, 1))
    return ops.cast(ops.equal(labels, ops.arange(classes, dtype="int32")), "float32")


@keras.saving.register_keras_serializable(package="keras_dgdn")
class SVMLoss(keras.losses.Loss):
    """Minus the log pseudo-likelihood of one-against-all decision values (equation 9).

    Labels are class numbers. The label -1 marks an unlabeled example, whose loss is zero.

    Args:
        gamma: The paper's γ. The loss is 2γ times the sum of the classes' hinge losses.
    """

    def __init__(self, gamma: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gamma = gamma

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        indicators = ops.cast(label_indicators(y_true, y_pred.shape[-1]), y_pred.dtype)
        each = log_pseudo_likelihood((2 * indicators - 1) * y_pred, self.gamma)
        return -ops.sum(each, axis=-1) * ops.sum(indicators, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"gamma": self.gamma}


@keras.saving.register_keras_serializable(package="keras_dgdn")
class BayesianSVM(keras.layers.Layer):
    """One-against-all linear SVMs (section 3.1). Returns a decision value for each class.

    Train it with `model.compile(loss=svm.loss())`, which finds the mode of the pseudo-posterior.

    Args:
        classes: The number of classes.
        gamma: The paper's γ, the weight of the hinge loss.
        prior_precision: The precision of a Gaussian prior on the coefficients β, divided by the
            number of labeled examples. The layer adds that prior to the model's losses. With 0
            the prior is flat.
        seed: Fixes the initial weights.

    Input shape: `(batch, features)`.
    Output shape: `(batch, classes)`.

    >>> svm = BayesianSVM(3)
    >>> model = keras.Sequential([keras.Input((5,)), svm])
    >>> model.compile(optimizer="adam", loss=svm.loss())
    """

    def __init__(
        self,
        classes: int,
        *,
        gamma: float = 1.0,
        prior_precision: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if classes < 1 or gamma <= 0 or prior_precision < 0:
            raise ValueError(
                "Expected positive `classes` and `gamma`, and a `prior_precision` of 0 or more. "
                f"Received: {classes!r}, {gamma!r} and {prior_precision!r}"
            )
        self.classes = classes
        self.gamma = gamma
        self.prior_precision = prior_precision
        self.seed = seed
        self.input_spec = keras.layers.InputSpec(ndim=2)

    def build(self, input_shape: Sequence[Any]) -> None:
        self.kernel = self.add_weight(
            (input_shape[-1], self.classes),
            keras.initializers.RandomNormal(0, 0.01, self.seed),
            regularizer=keras.regularizers.L2(self.prior_precision / 2)
            if self.prior_precision
            else None,
            name="kernel",
        )
        # Each classifier sees mostly negatives, so it starts at their margin.
        self.bias = self.add_weight((self.classes,), keras.initializers.Constant(-1), name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        return ops.matmul(inputs, self.kernel) + self.bias

    def loss(self) -> SVMLoss:
        """The loss that trains this layer."""
        return SVMLoss(self.gamma)

    def logits(self, decisions: Tensor) -> Tensor:
        """Logits of the classes: the pseudo-likelihood's own, for decisions within the margins."""
        return 4 * self.gamma * decisions

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (input_shape[0], self.classes)

    def get_config(self) -> dict[str, Any]:
        names = ("classes", "gamma", "prior_precision", "seed")
        return super().get_config() | {name: getattr(self, name) for name in names}
