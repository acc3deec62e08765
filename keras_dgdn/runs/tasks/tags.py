"""The task of giving each image every class that applies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet
from keras_dgdn.judging.outcome import Outcome
from keras_dgdn.runs.tasks.labels import Classifying, match_classes
from keras_dgdn.runs.tasks.task import Known


def in_model_order(tags: np.ndarray, catalogue: Catalogue, names: Sequence[str]) -> np.ndarray:
    """A catalogue's rows, with a model's columns. A class that is never named is absent."""
    matched = match_classes(catalogue, names, range(tags.shape[1]))
    found = np.zeros((len(tags), len(names)), "int8") - (tags < 0).all(axis=1, keepdims=True)
    found[:, [names.index(name) for name in matched.values()]] = tags
    return found


class Tagging(Classifying):
    """Trains a `LabeledVAE` with `multi_label`."""

    def refusal(self, data: ImageSet) -> str | None:
        if len(data.class_names) >= 2 and (data.train.tags == 1).any():
            return None
        return (
            "Expected labels of two or more classes with --multi-label. Found "
            f"{data.class_names or 'none'}."
        )

    def rare(self, data: ImageSet) -> list[str]:
        return []  # Each class is judged apart from the others.

    def signs_of_harm(self, training: Outcome, data: ImageSet, history: Any) -> list[str]:
        return []

    def build(self, data: ImageSet, keywords: dict[str, Any], earlier: Any) -> Any:
        return super().build(data, keywords | {"multi_label": True}, earlier)

    def truth(self, catalogue: Catalogue, known: Sequence[Known], names: list[str]) -> np.ndarray:
        return in_model_order(catalogue.tags_of(each.image for each in known), catalogue, names)
