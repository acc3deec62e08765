"""Every class that applies to each image."""

from collections.abc import Sequence

import numpy as np

from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet
from keras_dgdn.targets.classes import Classes, match_classes


def in_model_order(tags: np.ndarray, catalogue: Catalogue, names: Sequence[str]) -> np.ndarray:
    """Give a catalogue's rows a model's columns. A class that is never named is absent."""
    matched = match_classes(catalogue, names, range(tags.shape[1]))
    found = np.zeros((len(tags), len(names)), "int8") - (tags < 0).all(axis=1, keepdims=True)
    found[:, [names.index(name) for name in matched.values()]] = tags
    return found


class Tags(Classes):
    """The target of a classifier with `multi_label`."""

    name = "tags"

    def refusal(self, data: ImageSet) -> str | None:
        if len(data.class_names) >= 2 and (data.train.tags == 1).any():
            return None
        return (
            "Expected labels of two or more classes with --multi-label. Found "
            f"{data.class_names or 'none'}."
        )

    def truth(self, catalogue: Catalogue, images: Sequence[int], names: list[str]) -> np.ndarray:
        return in_model_order(catalogue.tags_of(images), catalogue, names)
