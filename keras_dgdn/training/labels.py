"""Checking the labels that a user passes."""

from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.images import UNLABELED


def check_labels(labels: Any, images: int, classes: int) -> np.ndarray:
    """`labels` as an int32 vector, if there is a class number or -1 for each image."""
    expected = (
        f"Expected a label for each of the {images} images: a class number from 0 to "
        f"{classes - 1}, or -1 for no label."
    )
    if labels is None:
        raise InputError(f"{expected} Found none. An ImageVAE trains on images alone.")
    array = np.asarray(labels)
    if array.shape not in ((images,), (images, 1)):
        hint = (
            " Labels are not one-hot, unless multi_label=True."
            if array.shape == (images, classes)
            else ""
        )
        raise InputError(f"{expected} Found shape {array.shape}.{hint}")
    array = array.reshape(-1)
    if array.dtype.kind not in "buif":
        raise InputError(f"{expected} Found values such as {array[:1].tolist()[0]!r}.")
    wrong = np.flatnonzero(~np.isin(array, np.arange(UNLABELED, classes)))
    if len(wrong):
        raise InputError(f"{expected} Found {array[wrong[0]]} for image {wrong[0]}.")
    return array.astype("int32")


def check_tags(labels: Any, images: int, classes: int) -> np.ndarray:
    """`labels` as a matrix, if it has a 1, a 0 or a -1 for each image and class."""
    expected = f"Expected labels of shape ({images}, {classes}): 1, 0, or -1 for unknown."
    array = np.asarray(labels)
    if array.shape != (images, classes):
        raise InputError(f"{expected} Found shape {array.shape}.")
    if array.dtype.kind not in "buif" or not np.isin(array, (UNLABELED, 0, 1)).all():
        raise InputError(f"{expected} Found values such as {np.unique(array)[-3:].tolist()}.")
    return array.astype("int32")


def require_some(labels: np.ndarray) -> None:
    """Refuse a training set in which nothing is labeled."""
    if not (labels != UNLABELED).any():
        raise InputError(
            f"Expected at least one labeled image. Found that all {len(labels)} labels are -1. "
            "An ImageVAE trains on images alone."
        )
