"""Terms of the objective, and how a batch's terms are averaged."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_dgdn.layers import replicas
from keras_dgdn.layers.bayesian_svm import label_indicators
from keras_dgdn.layers.replicas import Tensor


class Term(NamedTuple):
    """A cost in nats for each image, which images it applies to, and its weight in the loss."""

    cost: Tensor
    weight: Tensor = 1.0
    applies: Tensor | None = None

    def shares(self) -> Tensor:
        """Each image's part, such that the parts' mean is the mean cost where the term applies.

        Over the labeled share ρ of a batch this divides by ρ, as ξ does in section 4.
        """
        if self.applies is None:
            return self.cost
        share = replicas.average(ops.mean(self.applies))
        return self.cost * self.applies / ops.maximum(share, 1e-12)


class Ledger(keras.layers.Layer):
    """Keeps each term's running mean for `fit` to show, and how far the run is, from 0 to 1."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)

    @property
    def metrics(self) -> list[Any]:
        """None. The ledger's own model lists the `means` itself."""
        return []

    def open(self, names: Sequence[str]) -> None:
        """Make the variables, for terms with these names."""
        self.means = {name: keras.metrics.Mean(name, dtype="float32") for name in names}
        self.progress = self.add_weight((), "ones", trainable=False, name="progress")
        self.built = True

    def record(self, terms: dict[str, Term]) -> None:
        """Add a batch's costs to the means."""
        for name, term in terms.items():
            self.means[name].update_state(term.cost, term.applies)


def reconstruction_cost(pixels: Tensor, mean: Tensor, log_precision: Tensor) -> Tensor:
    """Minus the log-density of equation 4 for each image."""
    size = math.prod(pixels.shape[1:])
    squares = ops.sum(ops.square(pixels - mean), axis=(1, 2, 3))
    return 0.5 * (ops.exp(log_precision) * squares + size * (math.log(2 * math.pi) - log_precision))


def bernoulli_cost(pixels: Tensor, logits: Tensor) -> Tensor:
    """Minus the log-probability of each binary image. For grey pixels it is the cross-entropy."""
    each = ops.softplus(logits) - ops.clip(pixels, 0, 1) * logits
    return ops.sum(each, axis=tuple(range(1, len(each.shape))))


def cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    """Minus the softmax's log-likelihood of each label; zero for the label -1."""
    return -ops.sum(label_indicators(labels, logits.shape[-1]) * ops.log_softmax(logits), axis=-1)


def contrast_cost(codes: Tensor, own: Tensor, candidates: Tensor, temperature: float) -> Tensor:
    """Minus the log-probability that each code picks its `own` among the `candidates`, by cosine.

    This is InfoNCE (van den Oord et al., 2018). Only `codes` get a gradient.
    """
    codes, own, candidates = (
        rows * ops.rsqrt(ops.sum(ops.square(rows), axis=-1, keepdims=True) + 1e-12)
        for rows in (codes, ops.stop_gradient(own), ops.stop_gradient(candidates))
    )
    logits = ops.matmul(codes, ops.transpose(candidates)) / temperature
    return ops.logsumexp(logits, axis=-1) - ops.sum(codes * own, axis=-1) / temperature
