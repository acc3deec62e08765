"""Images of one class, or without labels, from which a model learns what is normal."""

import dataclasses
from collections.abc import Container

import numpy as np

from keras_dgdn.data import splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet, Split
from keras_dgdn.options import Options
from keras_dgdn.targets.target import Target


def own_class(data: ImageSet) -> str | None:
    """Name the one class of the training images, if they have a label."""
    return None if data.train.y[0] == UNLABELED else data.class_names[data.train.y[0]]


class Normal(Target):
    """The target of a model that flags unusual images. Labeled held-out images score it."""

    name, model_is = "normal", "of images alone"
    always_novelty = True

    def hold_out(self, catalogue: Catalogue, options: Options, trained_on: Container[str]) -> None:
        """Some images are held out to set the threshold. On a backbone, all take turns at that."""
        if catalogue.one("SELECT count(*) FROM images WHERE split = 'train' AND class >= 0"):
            query = "UPDATE images SET split = 'unused' WHERE split = 'train' AND class < 0"
            if count := catalogue.db.execute(query).rowcount:
                catalogue.notes.add(
                    "labels",
                    f"All the training labels are of one class, so the model learns what is normal "
                    f"from those images. The {count:,} unlabeled ones are left out. To train a "
                    "classifier, label images of a second class.",
                )
        none = options.validation is None and options.backbone is not None
        splitting.hold_out(catalogue, 0 if none else options.validation, options.seed, alone=True)

    def good_rows(self, data: ImageSet) -> np.ndarray:
        return np.arange(len(data.train.y))

    def refusal(self, data: ImageSet) -> str | None:
        count = len(data.train.y)
        return None if count >= 2 else f"Expected at least two images to train on. Found {count}."

    def introduce(self, data: ImageSet) -> str:
        if name := own_class(data):
            return f"All are labeled {name!r}, so the model learns to flag images that differ."
        return "No image has a label or a caption, so the model is one of the images alone."

    def for_fit(self, data: ImageSet) -> ImageSet:
        """Only validation images like the training images may set the threshold."""
        if not data.validation:
            return data
        rows = np.flatnonzero(data.validation.y == data.train.y[0])
        return dataclasses.replace(
            data, validation=data.validation.subset(rows) if len(rows) else None
        )

    def scored_rows(self, split: Split) -> np.ndarray:
        return split.labeled() if len(split.labeled()) else np.arange(len(split.y))
