"""What every model of images has: a shape, a pixel scale, a seed, and its files."""

import numbers
import os
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.storage import replacing
from keras_dgdn.layers import noise
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.fitting import Fitting
from keras_dgdn.models.pixel_scale import PixelScale

FORMAT_VERSION = 1


def _check_shape(image_shape: Any) -> tuple[int, int, int]:
    shape = tuple(image_shape) if isinstance(image_shape, Sequence) else ()
    if len(shape) != 3 or not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in shape):
        raise InputError(
            "Expected `image_shape` to be (height, width, channels), such as (28, 28, 1). "
            f"Found: {image_shape!r}."
        )
    return int(shape[0]), int(shape[1]), int(shape[2])


def check_whole(value: Any, name: str, least: int, most: int | None = None) -> int:
    """`value`, if it is a whole number within these bounds."""
    if isinstance(value, numbers.Integral) and least <= int(value) <= (most or int(value)):
        return int(value)
    bounds = f" from {least} to {most}" if most else f", {least} or more"
    raise InputError(f"Expected `{name}` to be a whole number{bounds}. Found: {value!r}.")


class ImageModel(Fitting):
    """The base of the DGDNs and of the lecture's dense models."""

    _calls = 0

    def __init__(self, image_shape: Sequence[int], seed: int | None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.image_shape = _check_shape(image_shape)
        # From Python's generator, so that `keras.utils.set_random_seed` fixes it too.
        self.seed = random.randrange(2**30) if seed is None else check_whole(seed, "seed", 0)
        self.pixel_scale = PixelScale(self.image_shape, name="pixel_scale")

    def _seed(self, part: int) -> Any:
        return noise.derive(self.seed, part)

    def _random(self, seed: int | None) -> np.random.Generator:
        """For one call's draws. Without a seed each call differs, as the model's seed decides."""
        self._calls += 1
        entropy = (self.seed, self._calls) if seed is None else check_whole(seed, "seed", 0)
        return np.random.default_rng(entropy)

    def build(self, input_shape: Any) -> None:
        """No weight waits for an input."""

    def _as_batch(self, images: Tensor) -> Tensor:
        """A float32 batch with the model's shape. A grey one may come without its channel axis."""
        shape = tuple(images.shape[1:])
        padded = (*shape, 1) if len(shape) == 2 else shape
        sides = zip(padded, self.image_shape, strict=False)
        if len(padded) != 3 or any(found not in (wanted, None) for found, wanted in sides):
            raise InputError(f"Expected images of shape {self.image_shape}. Found: {shape}.")
        images = ops.cast(images, "float32")
        return images if shape == self.image_shape else ops.reshape(images, (-1, *self.image_shape))

    def _in_batches(
        self, function: Callable[[Tensor], Tensor], rows: np.ndarray, most: int = 2**18
    ) -> np.ndarray:
        size = min(most, 128 if self.backbone else max(1, 2**18 // int(np.prod(self.image_shape))))
        batches = (ops.convert_to_tensor(rows[i : i + size]) for i in range(0, len(rows), size))
        return np.concatenate([ops.convert_to_numpy(function(batch)) for batch in batches])

    def _draws(self, draws: int | None) -> int:
        return self.recipe.draws if draws is None else check_whole(draws, "draws", 0, 1000)

    def _check_codes(self, codes: Any, size: int) -> np.ndarray:
        array = np.asarray(codes)
        usable = array.dtype.kind in "iuf" and array.size and np.isfinite(array).all()
        if not usable or array.shape[1:] != (size,):
            raise InputError(
                f"Expected finite codes of shape (n, {size}). Found {array.dtype} of {array.shape}."
            )
        return array.astype("float32")

    def _metadata(self) -> Metadata:
        return Metadata(self.pixel_scale.get())

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """Write a `.keras` file, with class names and preprocessing. The write is atomic."""
        if not os.fspath(filepath).endswith(".keras"):
            raise InputError(f"Expected a file name that ends in .keras. Found: {filepath}.")
        if not overwrite and os.path.exists(filepath):
            raise FileExistsError(f"{filepath} exists, and overwrite=False.")
        with replacing(filepath) as draft:
            super().save(draft, **kwargs)

    def _export(self, filepath: Any, format: str, **settings: Any) -> None:
        if format != "onnx":
            raise InputError(f"Expected format='onnx'. Found: {format!r}.")
        from keras_dgdn.exporting.export import export_onnx

        export_onnx(self, filepath, settings)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "trainable": self.trainable,
            "image_shape": self.image_shape,
            "seed": self.seed,
        }

    @classmethod
    def _keywords(cls, config: dict[str, Any], custom_objects: Any) -> dict[str, Any]:
        """The constructor's arguments for a config of this format version."""
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        if (version := config.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"Expected model format version {FORMAT_VERSION} or older. Found version "
                f"{version}: upgrade keras-dgdn."
            )
        return cls(**cls._keywords(config, custom_objects))
