"""The label head of section 3.1."""

from typing import Any

import keras
import numpy as np
from scipy import special

from keras_dgdn.layers import BayesianSVM
from keras_dgdn.layers.replicas import Tensor


class LabelHead(keras.layers.Layer):
    """Decision values from the code, in float32: a Bayesian SVM's, or a softmax's logits."""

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

    def probabilities(self, code: Tensor, calibrated: bool) -> Tensor:
        """The classes' probabilities. Training uses them without the temperature."""
        logits = self.logits(self(code))
        return keras.ops.softmax(logits / self.temperature if calibrated else logits)

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        """The probabilities for an array of logits."""
        return special.softmax(logits / self.temperature.numpy(), axis=1)

    def svm_cost(self, labels: Tensor, decisions: Tensor) -> Tensor:
        """Minus the log of equation 9, summed over the classes, for each image."""
        return self.linear.loss().call(labels, decisions)
