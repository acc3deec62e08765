"""The label head where an image may have several labels. Each class's SVM then answers alone."""

from keras import ops

from keras_dgdn.layers.bayesian_svm import log_pseudo_likelihood
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.label_head import LabelHead
from keras_dgdn.training.consistency import TagConsistency


def _known(labels: Tensor) -> Tensor:
    return ops.cast(labels >= 0, "float32")


class TagHead(LabelHead):
    """An image's labels are a row of 1, 0 and -1 for unknown, which costs nothing."""

    consistency = TagConsistency

    def activate(self, logits: Tensor) -> Tensor:
        return ops.sigmoid(logits)

    def as_labels(self, y: Tensor) -> tuple[Tensor, Tensor]:
        labels = ops.cast(ops.reshape(y, (-1, self.classes)), "int32")
        return labels, ops.any(ops.abs(labels) > 1)

    def labeled(self, labels: Tensor) -> Tensor:
        return ops.max(_known(labels), axis=1)

    def right(self, probabilities: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return ops.equal(probabilities >= 0.5, labels > 0), labels >= 0

    def svm_cost(self, labels: Tensor, decisions: Tensor) -> Tensor:
        margins = ops.cast(2 * labels - 1, "float32") * decisions
        return -ops.sum(_known(labels) * log_pseudo_likelihood(margins, self.linear.gamma), axis=1)

    def cross_entropy(self, labels: Tensor, logits: Tensor) -> Tensor:
        costs = ops.softplus(logits) - ops.cast(labels, "float32") * logits
        return ops.sum(_known(labels) * costs, axis=1)
