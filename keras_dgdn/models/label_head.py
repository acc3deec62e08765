"""The label head of section 3.1."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.data.images import UNLABELED
from keras_dgdn.layers import BayesianSVM
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.training.consistency import Consistency
from keras_dgdn.training.terms import cross_entropy


class LabelHead(keras.layers.Layer):
    """Decision values from the code, in float32: a Bayesian SVM's, or a softmax's logits."""

    consistency = Consistency

    def __init__(
        self, kind: str, code_size: int, classes: int, gamma: float, seed: int, **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.kind, self.classes, self.is_svm = kind, classes, kind == "svm"
        if self.is_svm:
            self.linear = BayesianSVM(classes, gamma=gamma, seed=seed, dtype="float32", name=kind)
        else:
            start = keras.initializers.RandomNormal(0, 0.04, seed)
            self.linear = keras.layers.Dense(
                classes, kernel_initializer=start, dtype="float32", name=kind
            )
        self.linear.build((None, code_size))
        self.temperature = self.add_weight((), "ones", trainable=False, name="temperature")
        self.built = True

    def call(self, code: Tensor) -> Tensor:
        return self.linear(code)

    def logits(self, decisions: Tensor) -> Tensor:
        """Decision values on the scale whose softmax gives the classes' probabilities."""
        return self.linear.logits(decisions) if self.is_svm else decisions

    def shift(self, logits: np.ndarray) -> None:
        """Add a number to each class's logit."""
        self.linear.bias.assign_add(np.float32(logits / self.logits(1.0)))

    def activate(self, logits: Tensor) -> Tensor:
        """The probabilities for these logits."""
        return ops.softmax(logits)

    def probabilities(self, code: Tensor, calibrated: bool) -> Tensor:
        """The classes' probabilities. Training uses them without the temperature."""
        logits = self.logits(self(code))
        return self.activate(logits / self.temperature if calibrated else logits)

    def as_labels(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """A batch's labels as the other methods take them, and whether any is out of range."""
        if len(y.shape) == 2 and y.shape[1] == self.classes:
            rows = ops.cast(y, "float32")
            y = ops.where(ops.max(rows, axis=1) > 0, ops.argmax(rows, axis=1), UNLABELED)
        labels = ops.cast(ops.reshape(y, (-1,)), "int32")
        return labels, ops.any(ops.logical_or(labels < UNLABELED, labels >= self.classes))

    def labeled(self, labels: Tensor) -> Tensor:
        """1 for each image with a label, and 0 for any other."""
        return ops.cast(labels >= 0, "float32")

    def right(self, probabilities: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each answer is right, and whether that is known."""
        return ops.equal(ops.cast(ops.argmax(probabilities, axis=-1), "int32"), labels), labels >= 0

    def cross_entropy(self, labels: Tensor, logits: Tensor) -> Tensor:
        """Minus the log-probability of each image's label."""
        return cross_entropy(labels, logits)

    def svm_cost(self, labels: Tensor, decisions: Tensor) -> Tensor:
        """Minus the log of equation 9, summed over the classes, for each image."""
        return self.linear.loss().call(labels, decisions)
