"""What a model models. This is the case of pixels. `features.py` has that of a backbone."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing, Shape, as_images
from dgdn_runtime.usual import UsualPixels
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping, Images, ImageSet, Track, untracked
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.judging import usual_pixels
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning.by_texture import spread_by_texture
from keras_dgdn.models.feature_scale import FeatureScale
from keras_dgdn.models.pixel_scale import PixelScale
from keras_dgdn.training.augmentation import Distortion
from keras_dgdn.training.batches import for_keras
from keras_dgdn.training.recipes import Recipe


def spaced(count: int) -> slice:
    """About a thousand of `count` rows, evenly spread. Scales are fitted on these."""
    return slice(None, None, max(1, count // 1000))


class Modelled:
    """Turns a caller's images into the maps that the encoder reads and the decoder gives.

    There are three stages. *Images* are raw pixels. *Inputs* are what batches hold, which here is
    the same pixels once they are checked. *Maps* are on the scale of 0 to 1.

    Attributes:
        shape: The shape of one image's map.
        batch_size: How many inputs go through the network at once outside training.
        peeked_values: How many pixel values of a dataset are read before training, if that is
            more than its first few batches have.
        usual_pixels: The limits of the pixels of the last training images.
    """

    backbone: Backbone | None = None
    feature_scale: FeatureScale | None = None
    density: Any = None
    peeked_values = 0
    usual_pixels: UsualPixels | None = None

    def __init__(self, pixel_scale: PixelScale) -> None:
        self.pixel_scale = pixel_scale
        self.image_shape = self.shape = pixel_scale.image_shape
        self.batch_size = max(1, 2**18 // math.prod(self.image_shape))

    def require_pixels(self, method: str) -> None:
        """Refuse a method that draws images, if the maps are not pixels."""

    def network(self, usual: Callable[[Shape], str]) -> str:
        """The architecture of a model that is given none. `usual` gives the one for pixels."""
        return usual(self.shape)

    def distortion(self, augment: Any, recipe: Recipe, seed: int, gentle: bool) -> Any:
        """The layer that distorts maps for a named `augment`, and None for any other."""
        if isinstance(augment, keras.layers.Layer):
            augment(ops.zeros((2, *self.image_shape)))  # This builds it.
        elif augment != "none":
            return Distortion(augment, seed, gentle, recipe.augment_strength, name="distortion")
        return None

    def adopt(self, data: ImageSet) -> None:
        """Take an image set's pixel scale, or check that it is the one that the model has."""
        if not self.pixel_scale.fitted.numpy() and data.image_shape == self.image_shape:
            self.pixel_scale.set(data.preprocessing)
        mine, theirs = self.pixel_scale.get(), data.preprocessing
        if (mine.image_shape, mine.full_scale) != (theirs.image_shape, theirs.full_scale):
            raise InputError(
                f"Expected images of shape {mine.image_shape} and full scale {mine.full_scale}. "
                f"Found {theirs.image_shape} and {theirs.full_scale}. Read them with `like=model`."
            )

    def check(self, images: Any) -> np.ndarray:
        """The images as an array, unless they have another shape or scale than the model's."""
        return for_keras(self.pixel_scale.get().check(images))

    def inputs(self, images: Any, keep: bool = False) -> np.ndarray:
        """The images' inputs. With `keep`, any that are slow to compute go into the cache."""
        return self.check(images)

    def keep(self, images: Any, track: Track = untracked) -> Any:
        """The inputs of checked images. Those that are on disk stay there until indexed."""
        return images

    def checked_for_training(self, images: Any) -> Any:
        """The images after a check. The first that a model trains on also set its pixel scale."""
        some = as_images(
            images[spaced(len(images))] if isinstance(images, Images) else images, self.image_shape
        )
        if not self.pixel_scale.fitted.numpy():
            self.pixel_scale.set(Preprocessing.fit(some))
        some = self.pixel_scale.get().check(some)
        self.usual_pixels = usual_pixels.fit(some, self.pixel_scale.get())
        return images if isinstance(images, Images) else some

    def training_inputs(
        self, images: Any, track: Track = untracked, grouping: Grouping | None = None, y: Any = None
    ) -> Any:
        """As `keep`, after a check. The first images that a model trains on also set its scales."""
        return self.keep(self.checked_for_training(images), track)

    def more_labels(self, inputs: Any, y: np.ndarray, recipe: Recipe, folds: Folds) -> np.ndarray:
        """`y`, with the labels that the inputs alone leave little doubt about."""
        if not recipe.textures:
            return y
        return spread_by_texture(inputs, self.pixel_scale.get(), y, recipe.neighbours, folds)

    def more_captions(self, inputs: Any, y: np.ndarray, recipe: Recipe) -> np.ndarray:
        """`y`, with any captions that images can borrow. Pixels do not say whose would fit."""
        return y

    def as_batch(self, images: Tensor) -> Tensor:
        """A float32 batch with the model's shape. A grey one may come without its channel axis."""
        shape = tuple(images.shape[1:])
        padded = (*shape, 1) if len(shape) == 2 else shape
        sides = zip(padded, self.image_shape, strict=False)
        if len(padded) != 3 or any(found not in (wanted, None) for found, wanted in sides):
            raise InputError(f"Expected images of shape {self.image_shape}. Found: {shape}.")
        images = ops.cast(images, "float32")
        if shape != self.image_shape:
            images = ops.reshape(images, (-1, *self.image_shape))
        return self.pixel_scale.masked(images)

    def packed(self, inputs: Any) -> Any:
        """Put inputs in the form in which Keras passes them to the model."""
        return inputs

    def unpacked(self, batch: Any) -> Tensor:
        """Give the inputs for what Keras passed to the model: packed inputs, or else pixels."""
        return batch

    def to_unit(self, inputs: Tensor) -> Tensor:
        """Give the maps for a tensor of inputs."""
        return self.pixel_scale.to_unit(self.as_batch(inputs))

    def for_encoder(self, inputs: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """As `to_unit`, but with the last factor and offset left for the encoder to fold in."""
        if self.pixel_scale.ranges():
            return self.to_unit(inputs), (1.0, 0.0)
        return self.as_batch(inputs), self.pixel_scale.affine()

    def in_batches(
        self, function: Callable[[Tensor], Tensor], rows: Any, most: int = 2**18
    ) -> np.ndarray:
        """`function` of all the rows, which it gets as tensors of at most `most` rows."""
        size = min(most, self.batch_size)
        batches = (ops.convert_to_tensor(rows[i : i + size]) for i in range(0, len(rows), size))
        return np.concatenate([ops.convert_to_numpy(function(batch)) for batch in batches])
