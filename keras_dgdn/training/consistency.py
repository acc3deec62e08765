"""Consistency training: the prediction for an image becomes the target of its distorted copy."""

from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import replicas
from keras_dgdn.layers.bayesian_svm import label_indicators
from keras_dgdn.layers.replicas import Tensor

_DECAY = 0.99
# Added to each class's share, in units of an even share. It bounds the correction for a class that
# the unlabeled images lack.
_SHARE_FLOOR = 0.1


class Consistency(keras.layers.Layer):
    """The cross-entropy from a sharpened prediction, for unlabeled images that it is sure of.

    Self-training favours whichever classes it already predicts most. So the layer tracks each
    class's share of the targets and of the labels, and adds the log of their ratio to the logits in
    this term alone. A class that is common among the targets then gains nothing from that, whether
    it is really common or only over-predicted. Nothing assumes that the classes are even.
    """

    def __init__(self, classes: int, threshold: float, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.classes, self.threshold = classes, threshold
        even = keras.initializers.Constant(1 / classes)
        self.target_shares, self.label_shares = (
            self.add_weight((classes,), even, trainable=False, aggregation="mean", name=name)
            for name in ("target_shares", "label_shares")
        )
        self.built = True

    def _track(self, shares: keras.Variable, rows: Tensor) -> None:
        seen = replicas.average(ops.mean(rows, axis=0))
        shares.assign(shares + (1 - _DECAY) * (seen - ops.sum(seen) * shares))

    def call(
        self, predicted: Tensor, logits: Tensor, labels: Tensor, training: bool = False
    ) -> Tensor:
        """Each image's cost, from its clean probabilities and its distorted copy's logits."""
        predicted = ops.stop_gradient(predicted)
        used = ops.logical_and(ops.max(predicted, axis=-1) >= self.threshold, labels < 0)
        # A soft target lets a wrong guess change later, which a one-hot target rarely does.
        squared = ops.square(predicted)
        target = squared * (ops.cast(used, "float32") / ops.sum(squared, axis=-1))[:, None]
        floor = _SHARE_FLOOR / self.classes
        correction = ops.log((self.target_shares + floor) / (self.label_shares + floor))
        cost = -ops.sum(target * ops.log_softmax(logits + correction), axis=-1)
        if training:
            self._track(self.target_shares, target)
            self._track(self.label_shares, label_indicators(labels, self.classes))
        return cost


class TagConsistency(Consistency):
    """The same for each class apart, wherever an image's label does not say whether it applies."""

    def _track_each(self, shares: keras.Variable, values: Tensor, used: Tensor) -> None:
        gaps = replicas.average(ops.mean(used * (values - shares), axis=0))
        shares.assign(shares + (1 - _DECAY) * gaps)

    def call(
        self, predicted: Tensor, logits: Tensor, labels: Tensor, training: bool = False
    ) -> Tensor:
        predicted = ops.stop_gradient(predicted)
        sure = ops.abs(2 * predicted - 1) >= self.threshold
        used = ops.cast(ops.logical_and(sure, labels < 0), "float32")
        target = ops.square(predicted) / (ops.square(predicted) + ops.square(1 - predicted))
        target_odds, label_odds = (
            (shares + _SHARE_FLOOR / self.classes) / (1 - shares + _SHARE_FLOOR / self.classes)
            for shares in (self.target_shares, self.label_shares)
        )
        logits = logits + ops.log(target_odds / label_odds)
        if training:
            self._track_each(self.target_shares, target, used)
            known = (ops.cast(each, "float32") for each in (labels, labels >= 0))
            self._track_each(self.label_shares, *known)
        return ops.mean(used * (ops.softplus(logits) - target * logits), axis=1)
