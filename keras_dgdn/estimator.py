"""A `LabeledVAE` as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from dgdn_runtime import InputError
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.models.labeled_vae import LabeledVAE


def _has_label(y: np.ndarray) -> np.ndarray:
    """NumPy turns a -1 among strings into a string too, and pandas fills a gap with NaN."""
    return np.array([each not in (UNLABELED, "-1", None) and each == each for each in y.tolist()])


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier for arrays of images. Its labels may be of any type, and -1 is no label.

    Args:
        steps: The length of training, as in `LabeledVAE.fit`.
        backbone: A pretrained network to build on, such as `"hf://facebook/dinov2-small"`.
        image_shape: The images' shape, if each comes as one flat row.
        recipe: As in `LabeledVAE`, and so are `architecture` and `augment`.
        random_state: The model's seed.

    Attributes:
        classes_: The labels, in the order of the probabilities.
        model_: The trained `LabeledVAE`, which can be saved and exported.
    """

    def __init__(
        self,
        *,
        steps: int | None = None,
        backbone: Any = None,
        image_shape: tuple[int, ...] | None = None,
        recipe: Any = None,
        architecture: str | None = None,
        augment: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.steps, self.backbone, self.image_shape = steps, backbone, image_shape
        self.recipe, self.architecture, self.augment = recipe, architecture, augment
        self.random_state = random_state

    def _images(self, x: Any) -> np.ndarray:
        x = np.asarray(x)
        x = x.reshape(len(x), *self.image_shape) if self.image_shape else x
        if x.ndim not in (3, 4):
            raise InputError(
                "Expected an array of images, or flat rows with `image_shape`. "
                f"Found shape {x.shape}."
            )
        return x if x.ndim == 4 else x[..., None]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model. Images whose label is -1, None or NaN count as unlabeled."""
        images, y = self._images(X), column_or_1d(y)
        check_consistent_length(images, y)
        known, numbers = _has_label(y), np.full(len(y), UNLABELED)
        check_classification_targets(labels := np.array(y[known].tolist()))
        self.classes_, numbers[known] = np.unique(labels, return_inverse=True)
        self.model_ = LabeledVAE(
            images.shape[1:],
            self.classes_.tolist(),
            recipe=self.recipe,
            architecture=self.architecture,
            augment=self.augment,
            backbone=None if self.backbone == "none" else self.backbone,
            seed=self.random_state,
        )
        self.model_.tunes_inpainting = False
        self.model_.fit(images, numbers, steps=self.steps, sample_weight=sample_weight, verbose=0)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's probability for each image."""
        check_is_fitted(self)
        return self.model_.predict(self._images(X), verbose=0)

    def predict(self, X: Any) -> np.ndarray:
        """Give each image's likeliest label."""
        numbers = self.predict_proba(X).argmax(axis=1)
        return self.classes_[numbers]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy on the images that have a label."""
        known = _has_label(y := column_or_1d(y))
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return super().score(self._images(X)[known], np.array(y[known].tolist()), weights)
