"""The variational autoencoder with a discrete label and a continuous style."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from keras_dgdn.checks import check_codes, check_whole
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.layers.bayesian_svm import label_indicators
from keras_dgdn.layers.gaussian_code import code_kl
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.lecture.dense_model import DenseModel
from keras_dgdn.models.targets import Targets
from keras_dgdn.training.labels import check_labels
from keras_dgdn.training.terms import Term, bernoulli_cost, cross_entropy

# Each step decodes every image as every class.
_MAX_CLASSES = 100


class _OptionalLabels(Targets):
    """Class numbers, of which any or all may be missing."""

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def check(self, y: Any, images: int) -> np.ndarray | None:
        return None if y is None else check_labels(y, images, self.classes)


@keras.saving.register_keras_serializable(package="keras_dgdn")
class StyleVAE(DenseModel):
    """p(y) p(s) p(X | y, s), with q(y | X) q(s | X, y). The code s is the style.

    `fit(x, y)` takes -1 for an image without a label, whose class is summed out. With `fit(x)` the
    classes are clusters that the model finds. `predict` gives q(y | X).

    Args:
        image_shape: (height, width, channels).
        classes: The number of classes, which the prior takes to be equally common.
        code_size: The style's size.
        hidden_units: The widths of the encoders' layers. The decoder mirrors them.
        seed: Fixes the initial weights, the order of the images and every draw.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        classes: int,
        *,
        code_size: int = 8,
        hidden_units: Sequence[int] = (256,),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        count = check_whole(classes, "classes", 2, _MAX_CLASSES)
        terms = ["reconstruction", "code_kl", "class_kl", "label"]
        kwargs["targets"] = _OptionalLabels(count)
        super().__init__(image_shape, code_size, hidden_units, seed, terms, count, **kwargs)
        self.classes, self.code = count, self._gaussian_code()
        self.head = self._perceptron("head", 4, self.size, *self.hidden_units, count, last=None)

    def _with_class(self, values: Tensor, classes: Tensor) -> Tensor:
        return ops.concatenate([values, label_indicators(classes, self.classes)], axis=1)

    def _style(self, pixels: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        return self.code.distribution(self.features(self._with_class(pixels, classes)))

    def _mean(self, pixels: Tensor) -> Tensor:
        return self._style(pixels, ops.argmax(self.head(pixels), axis=1))[0]

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        return ops.softmax(self.head(self.flat_pixels(inputs)))

    def _terms(self, pixels: Tensor, labels: Any) -> dict[str, Term]:
        logits = self.head(pixels := self.binarized(pixels))
        labels = ops.full_like(logits[:, 0], UNLABELED) if labels is None else labels
        given = label_indicators(labels, self.classes)
        labeled, log_q = ops.sum(given, axis=1), ops.log_softmax(logits)
        guessed = ops.exp(log_q) * (1 - labeled[:, None])

        def expected(costs: Tensor) -> Term:
            return Term(ops.sum((given + guessed) * ops.reshape(costs, (-1, self.classes)), axis=1))

        copies = ops.repeat(pixels, self.classes, axis=0)
        classes = ops.arange(ops.shape(copies)[0], dtype="int32") % self.classes
        style = self._style(copies, classes)
        decoded = self.decoder(self._with_class(self.code.draw(*style), classes))
        return {
            "reconstruction": expected(bernoulli_cost(copies, decoded)),
            "code_kl": expected(code_kl(*style)),
            "class_kl": Term(ops.sum(guessed * log_q, axis=1) + math.log(self.classes)),
            # The bound alone never shows q(y | X) a label. The weight is the DGDN's ξ.
            "label": Term(cross_entropy(labels, logits), self.size / self.classes, labeled),
        }

    def decode(self, codes: Any, label: Any = 0) -> np.ndarray:
        """Each style, drawn as the class with this number, or as each of a list."""
        codes = check_codes(codes, self.code_size)
        classes = self.targets.check(
            [label] * len(codes) if np.isscalar(label) else label, len(codes)
        )
        if classes is None or UNLABELED in classes:
            raise InputError(f"Expected a class number for each code. Found: {label!r:.60}.")
        inputs = np.hstack([codes, np.eye(self.classes, dtype="float32")[classes]])
        return self.modelled.in_batches(self._to_images, inputs)

    def reconstruct(self, x: Any) -> np.ndarray:
        """Each image, from its style and its most likely class."""
        classes = self.modelled.in_batches(self, self.modelled.inputs(x)).argmax(axis=1)
        return self.decode(self.encode(x), classes).reshape(np.shape(x))

    def restyle(self, x: Any) -> np.ndarray:
        """Each image's style drawn as every class: (n, classes, height, width, channels)."""
        styles = self.encode(x)
        return np.stack([self.decode(styles, number) for number in range(self.classes)], axis=1)

    def sample(self, n: int, label: Any = None, *, seed: int | None = None) -> np.ndarray:
        """`n` images from the prior, of the class `label` if it is given."""
        random = self._random(seed)
        styles = random.standard_normal((check_whole(n, "n", 1), self.code_size))
        return self.decode(
            styles, random.integers(self.classes, size=n) if label is None else label
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"classes": self.classes}
