"""Training labels that look wrong."""

import numpy as np

from dgdn_runtime.rule import Rule
from keras_dgdn.data.images import is_labeled
from keras_dgdn.learning import spreading

_NEIGHBOURS, _SURE = 10, 0.7


def find(probabilities: np.ndarray, y: np.ndarray, rule: Rule) -> np.ndarray:
    """Give the labeled rows for which these answers clearly disagree, the surest first.

    Each answer must come without that image's own label, since a model learns to repeat those.
    """
    confidence = rule.confidence(probabilities)
    wrong = ~rule.right(rule.choose(probabilities), y) & is_labeled(y) & (confidence >= _SURE)
    order = np.argsort(-confidence, kind="stable")
    return order[wrong[order]]


def votes(points: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give each class's share of each point's nearest neighbours, as answers for `find`."""
    linked = spreading.links(points - points.mean(axis=0), min(_NEIGHBOURS, len(points) - 1))
    return linked @ spreading.one_hot(classes) / _NEIGHBOURS
