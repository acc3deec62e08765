"""What a captioner on a backbone models, and any model without `patches`: a coarse map."""

import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.data.images import Images, ImageSet, Track, untracked
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.features.cache import FeatureCache, open_cache
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning.spreading import spread_labels
from keras_dgdn.models import architectures
from keras_dgdn.models.feature_scale import FeatureScale
from keras_dgdn.models.modelled import Modelled, spaced
from keras_dgdn.models.pixel_scale import PixelScale
from keras_dgdn.training.borrowing import borrow
from keras_dgdn.training.feature_dropout import FeatureDropout
from keras_dgdn.training.recipes import Recipe


class Features(Modelled):
    """An image's input is the backbone's row of features, which comes from a cache."""

    backbone: Backbone
    feature_scale: FeatureScale
    has_pixels = False
    backbone_kind = Backbone

    def __init__(self, pixel_scale: PixelScale, backbone: Any, recipe: Recipe) -> None:
        super().__init__(pixel_scale)
        if recipe.pixels == "bernoulli":
            raise InputError("Expected Gaussian `pixels` with a backbone. Found: 'bernoulli'.")
        self.backbone = self.backbone_kind.of(backbone, self.image_shape)
        self.recipe, self.batch_size = recipe, 128
        self._lay_out()
        self.feature_scale = FeatureScale(self.shape[2], name="feature_scale")

    def _lay_out(self) -> None:
        self.shape = self.backbone.map_shape(self.recipe.feature_side)

    def _map(self, batch: Tensor) -> Tensor:
        """The maps for a tensor of images or inputs, before they are scaled."""
        return self.backbone.as_map(self.as_inputs(batch), self.recipe.feature_side)

    def require_pixels(self, method: str) -> None:
        raise InputError(
            f"`{method}` gives pixels, and this model has none: it models the features of its "
            f"backbone, {self.backbone.name}. Train one without a backbone."
        )

    def network(self, usual: Callable[[Shape], str]) -> str:
        return architectures.for_features(self.shape)

    def distortion(self, augment: Any, recipe: Recipe, seed: int, gentle: bool) -> Any:
        if isinstance(augment, keras.layers.Layer):
            raise InputError(
                "Expected no `augment` layer with a backbone, whose features are cached. "
                "Apply the layer in a dataset instead."
            )
        if augment == "none":
            return None
        return FeatureDropout(recipe.feature_dropout, seed, name="distortion")

    def adopt(self, data: ImageSet) -> None:
        super().adopt(data)
        if data.shrunk_for_scratch:
            warnings.warn(
                f"The images were shrunk to {max(data.image_shape[:2])} pixels, as for a model "
                "without a backbone. Pass `backbone=` to `read_images` too, to keep their detail.",
                stacklevel=4,
            )
        if self.backbone_kind is Backbone and max(data.image_shape[:2]) > Backbone.largest_side:
            warnings.warn(
                f"This model's backbone sees an image at {Backbone.largest_side} pixels at most, "
                "so a larger size adds no detail. Only a classifier or a model of images alone, "
                "with the default recipe, reads large images window by window.",
                stacklevel=4,
            )

    def _cache(self) -> FeatureCache:
        return open_cache(self.backbone, self.pixel_scale.get())

    def _are_inputs(self, batch: Any) -> bool:
        return tuple(getattr(batch, "shape", ())[1:]) == (self.backbone.size,)

    def inputs(self, images: Any, keep: bool = False) -> np.ndarray:
        if self._are_inputs(images):
            return images
        images = self.check(images)
        return self.keep(images)[:] if keep else self._cache().read(images)

    def keep(self, images: Any, track: Track = untracked) -> Images:
        return self._cache().keep(images, track)

    def training_inputs(self, images: Any, track: Track = untracked) -> Any:
        inputs = super().training_inputs(images, track)
        if not self.feature_scale.fitted.numpy():
            some = ops.convert_to_tensor(inputs[spaced(len(inputs))])
            self.feature_scale.fit(self._map(some))
        return inputs

    def more_labels(self, inputs: Any, y: np.ndarray, recipe: Recipe) -> np.ndarray:
        return spread_labels(inputs, self.backbone.channels, y, recipe.neighbours)

    def more_captions(self, inputs: Any, y: np.ndarray, recipe: Recipe) -> np.ndarray:
        return borrow(inputs, self.backbone.channels, y, recipe.borrowed)

    def as_inputs(self, batch: Tensor) -> Tensor:
        if self._are_inputs(batch):
            return batch
        return self.backbone.features(self.as_batch(batch), *self.pixel_scale.bounds())

    def to_unit(self, batch: Tensor) -> Tensor:
        return self.feature_scale.to_unit(self._map(batch))

    def for_encoder(self, batch: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        return self.to_unit(batch), (1.0, 0.0)
