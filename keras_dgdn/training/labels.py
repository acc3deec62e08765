"""Checking the labels that a user passes."""

from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.images import UNLABELED


def _from_one_hot(rows: np.ndarray) -> np.ndarray:
    """A row without a 1 has no label."""
    ones = np.sum(rows == 1, axis=1)
    if len(wrong := np.flatnonzero((ones > 1) | ~np.isin(rows, (UNLABELED, 0, 1)).all(axis=1))):
        raise InputError(
            "Expected one-hot labels to have a single 1 among zeros, unless multi_label=True. "
            f"Found {rows[wrong[0], :10].tolist()} for image {wrong[0]}."
        )
    return np.where(ones, rows.argmax(axis=1), UNLABELED).astype("int32")


def check_labels(labels: Any, images: int, classes: int) -> np.ndarray:
    """`labels` as an int32 vector, if each is a class number, -1 or a one-hot row."""
    expected = (
        f"Expected a label for each of the {images} images: a class number from 0 to "
        f"{classes - 1}, or -1 for no label."
    )
    if labels is None:
        raise InputError(f"{expected} Found none. An ImageVAE trains on images alone.")
    array = np.asarray(labels)
    if array.shape == (images, classes) and array.dtype.kind in "buif":
        return _from_one_hot(array)
    if array.shape not in ((images,), (images, 1)):
        raise InputError(f"{expected} Found shape {array.shape}.")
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
