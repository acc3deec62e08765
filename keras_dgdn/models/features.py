"""What a captioner on a backbone models: a coarse map of the backbone's features."""

import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping, Images, ImageSet, Track, untracked
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.features.cache import FeatureCache, open_cache
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models import architectures
from keras_dgdn.models.feature_scale import FeatureScale
from keras_dgdn.models.modelled import Modelled, spaced
from keras_dgdn.models.pixel_scale import PixelScale
from keras_dgdn.training.borrowing import borrow
from keras_dgdn.training.feature_dropout import FeatureDropout
from keras_dgdn.training.recipes import Recipe

_INPUTS = "inputs"


class Features(Modelled):
    """An image's input is the backbone's row of features, which comes from a cache.

    Keras is given such inputs under a key, and any bare tensor that it passes on holds pixels.
    """

    backbone: Backbone
    feature_scale: FeatureScale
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

    def _map(self, inputs: Tensor) -> Tensor:
        """The maps for a tensor of inputs, before they are scaled."""
        return self.backbone.as_map(ops, inputs, self.recipe.feature_side)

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
                f"A captioner's backbone sees an image at {Backbone.largest_side} pixels at most, "
                "so a larger size adds no detail.",
                stacklevel=4,
            )

    def cache(self) -> FeatureCache:
        """Give the cache of the backbone's features, for images on the model's present scale."""
        return open_cache(self.backbone, self.pixel_scale.get())

    def checked_lazily(self, images: Any) -> Any:
        """Check the images. Those on disk stay there, so only the first of them is checked."""
        checked = self.check(images[:1] if isinstance(images, Images) else images)
        return images if isinstance(images, Images) else checked

    def inputs(self, images: Any, keep: bool = False) -> np.ndarray:
        return self.cache().on_demand(self.checked_lazily(images), keep=keep)[:]

    def keep(self, images: Any, track: Track = untracked) -> Any:
        return self.cache().keep(images, track)

    def training_inputs(
        self, images: Any, track: Track = untracked, grouping: Grouping | None = None, y: Any = None
    ) -> Any:
        inputs = super().training_inputs(images, track)
        if not self.feature_scale.fitted.numpy():
            some = ops.convert_to_tensor(inputs[spaced(len(inputs))])
            self.feature_scale.fit(self._map(some))
        return inputs

    def more_labels(self, inputs: Any, y: np.ndarray, recipe: Recipe, folds: Folds) -> np.ndarray:
        return y  # A classifier on a backbone spreads its labels itself.

    def more_captions(self, inputs: Any, y: np.ndarray, recipe: Recipe) -> np.ndarray:
        return borrow(inputs, self.backbone.channels, y, recipe.borrowed)

    def packed(self, inputs: Any) -> Any:
        return {_INPUTS: inputs}

    def _of_pixels(self, images: Tensor) -> Tensor:
        found = self.backbone.features(ops, self.as_batch(images), self.pixel_scale.bounds())
        return ops.stop_gradient(found)

    def unpacked(self, batch: Any) -> Tensor:
        return batch[_INPUTS] if isinstance(batch, dict) else self._of_pixels(batch)

    def to_unit(self, inputs: Tensor) -> Tensor:
        return self.feature_scale.to_unit(self._map(inputs))

    def for_encoder(self, inputs: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        return self.to_unit(inputs), (1.0, 0.0)
