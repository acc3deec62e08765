"""A classifier of places beside the network, and the trial that says how much each one counts."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from PIL import Image

from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.features import places
from keras_dgdn.features.backbone import resize
from keras_dgdn.judging import by_place
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.architectures import TINY_SIDE
from keras_dgdn.models.feeding import Feed
from keras_dgdn.models.modelled import Modelled

# A shorter run says too little about the network to settle how much it counts.
LEAST_STEPS = 200
# The network learns the hidden labels once this share of the run is over.
_HIDDEN_UNTIL = 0.55


class PlaceClassifier(keras.layers.Layer):
    """Adds the logits of a linear classifier to the network's, each times a factor.

    It leaves the network's logits as they are, unless `learn` finds that places tell the classes.
    """

    def __init__(self, channels: int, classes: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.channels, size = channels, sum(map(math.prod, places.shapes(channels)))
        shapes = {"centre": (size,), "kernel": (size, classes), "bias": (classes,)}
        shapes |= {"factors": (2,), "tried": ()}
        self.centre, self.kernel, self.bias, self.factors, self.tried = (
            self.add_weight(shape, "zeros", trainable=False, autocast=False, name=name)
            for name, shape in shapes.items()
        )
        self.factors.assign([1, 0])
        self.built = True

    @property
    def counts(self) -> bool:
        """Whether it has a say in the answers."""
        return bool(self.factors.numpy()[1])

    def call(self, unit: Tensor, network: Tensor) -> Tensor:
        own = ops.matmul(places.describe(ops, unit) - self.centre, self.kernel) + self.bias
        return self.factors[0] * network + self.factors[1] * own

    def heat(self, unit: Tensor, chosen: Tensor, logits: Tensor, network: Tensor) -> Tensor:
        """Add this classifier's heat to that of a `network` which gave these `logits`.

        A network's heat can be large where its logits are not, so it only shares those out.
        """
        network = ops.maximum(network, 0.0)
        evidence = ops.maximum(ops.sum(chosen * logits, axis=1), 0.0)
        network = network * (evidence / (ops.sum(network, axis=(1, 2)) + 1e-3))[:, None, None]
        weights, size = ops.matmul(chosen, ops.transpose(self.kernel)), tuple(network.shape[1:])
        added, heat, start = (places.describe(ops, unit) - self.centre) * weights, 0.0, 0
        for shape in places.shapes(self.channels):
            part = ops.reshape(added[:, start : (start := start + math.prod(shape))], (-1, *shape))
            part = resize(ops, ops.sum(part, 3, keepdims=True), size, Image.Resampling.BILINEAR)
            heat = heat + part[..., 0] * (math.prod(shape[:2]) / math.prod(size))
        return self.factors[0] * network + self.factors[1] * heat

    def take_factors(self, other: "PlaceClassifier") -> None:
        """Keep an earlier model's trial, since its network has learned the labels since then."""
        self.factors.assign(other.factors)
        self.tried.assign(other.tried)

    def learn(
        self, modelled: Modelled, feed: Feed, network: Callable[[Tensor], Tensor]
    ) -> list[keras.callbacks.Callback]:
        """Solve the classifier, and give any callback that is to judge the `network`'s logits."""
        if feed.y is None or not feed.given_labels:
            return []
        if not self.tried.numpy() and feed.length.steps < LEAST_STEPS:
            return []
        labels = feed.y, self.bias.shape[0], Folds.of(feed.y, feed.grouping), feed.weights
        if not (solved := by_place.solve(feed.inputs, modelled.pixel_scale.get(), *labels)):
            self.factors.assign([1, 0])
            return []
        for variable, value in zip((self.centre, self.kernel, self.bias), solved, strict=False):
            variable.assign(value)
        if self.tried.numpy():
            return []
        trial: by_place.Trial | by_place.Disagreement = solved.trial
        hidden = trial.rows
        # On tiny images a network is often far the better, and hiding labels would cost it dearly.
        if max(feed.inputs.shape[1:3]) > TINY_SIDE:
            self.factors.assign(by_place.first_factors())
        elif solved.comparison:
            trial, hidden = solved.comparison, hidden[:0]
        else:
            return []

        def judge() -> None:
            logits = modelled.in_batches(network, feed.inputs[trial.rows])
            self.factors.assign(trial.factors(logits))
            self.tried.assign(1)

        return [_HideLabels(feed.y, hidden, judge)]


class _HideLabels(keras.callbacks.Callback):
    """Takes some rows' labels out of `y`, and puts them back once it has called `judge`."""

    def __init__(self, y: np.ndarray, rows: np.ndarray, judge: Callable[[], None]) -> None:
        super().__init__()
        self._y, self._rows, self._judge, self._hiding = y, rows, judge, True
        self._labels, y[rows] = y[rows], UNLABELED

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._hiding and self.model.objective.progress.numpy() >= _HIDDEN_UNTIL:
            self._reveal()

    def on_train_end(self, logs: Any = None) -> None:
        if self._hiding:  # Another callback has ended the run early.
            self._reveal()

    def _reveal(self) -> None:
        self._judge()
        self._y[self._rows], self._hiding = self._labels, False
