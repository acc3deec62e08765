"""Filling in unknown pixels.

The decoder knows what belongs in a hole, but its image does not quite meet the known pixels around
it. A Gaussian field over the pixels carries that gap smoothly into the hole.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from scipy import fft

from dgdn_runtime import InputError
from keras_dgdn.solving import solve

# The decoder's pixels for images, given which of theirs are unknown.
Guess = Callable[[np.ndarray, np.ndarray], np.ndarray]
# The blend is fitted on about this many pixel values, with holes of this share of each side.
_TRIED, _HOLE = 2**19, 0.35


def check_missing(missing: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The mask, with the shape of the images as they were given."""
    mask = np.asarray(missing)
    if mask.dtype != bool:
        raise InputError(
            f"Expected `missing` to be boolean, true where a pixel is unknown. Found: {mask.dtype}."
        )
    try:
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise InputError(
            f"Expected `missing` to broadcast to the images' shape, {shape}. Found: {mask.shape}. "
            "A mask for all channels needs a last axis of 1."
        ) from None


def random_holes(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """A mask with one rectangle in each image."""
    bands = []
    for side in shape[1:3]:
        size = max(1, round(_HOLE * side))
        offsets = np.arange(side) - random.integers(side - size + 1, size=(shape[0], 1))
        bands.append((offsets >= 0) & (offsets < size))
    return np.broadcast_to(bands[0][:, :, None, None] & bands[1][:, None, :, None], shape)


class Filler(keras.layers.Layer):
    """The field, whose axes are cosine waves in each principal colour, and how far to trust it."""

    def __init__(self, image_shape: tuple[int, int, int], **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        shapes = {"mean": image_shape, "colours": image_shape[2:] * 2}
        shapes |= {"precisions": image_shape, "blend": (3,)}
        self.mean, self.colours, self.precisions, self.blend = (
            self.add_weight(shape, "zeros", trainable=False, name=name)
            for name, shape in shapes.items()
        )
        self.built = True

    def smooth(self, pixels: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """The field's conditional mean."""
        mean, colours, precisions, _ = self.get_weights()

        def multiply(images: np.ndarray) -> np.ndarray:
            waves = fft.dctn(np.dot(images, colours), axes=(1, 2), norm="ortho") * precisions
            return np.dot(fft.idctn(waves, axes=(1, 2), norm="ortho"), colours.T) * missing

        known = np.where(missing, 0, pixels - mean)
        return mean + known + solve(multiply, -multiply(known), 0 * known, 1e-5, 150)

    def _parts(self, pixels: np.ndarray, missing: np.ndarray, guess: Guess) -> np.ndarray:
        """The field's fill, the decoder's image, and the field's fill of that, less the mean."""
        smoothed = self.smooth(pixels, missing)
        decoded = guess(smoothed, missing)
        parts = [smoothed, decoded, self.smooth(decoded, missing)]
        return np.stack(parts, axis=-1) - self.mean.numpy()[..., None]

    def fit(self, pixels: np.ndarray, guess: Guess) -> None:
        """Fit to training images, on the scale of 0 to 1."""
        mean = pixels.mean(axis=0)
        flat = (pixels - mean).reshape(-1, pixels.shape[3])
        colours = np.linalg.eigh(flat.T @ flat)[1]
        waves = fft.dctn((flat @ colours).reshape(pixels.shape), axes=(1, 2), norm="ortho")
        precisions = 1 / (np.square(waves).mean(axis=0) + 1e-5)
        self.set_weights([mean, colours, precisions / precisions.max(), np.zeros(3)])
        pixels = pixels[: max(4, _TRIED // mean.size)]
        missing = random_holes(pixels.shape, np.random.default_rng(0))
        parts, truth = self._parts(pixels, missing, guess)[missing], (pixels - mean)[missing]
        # Where the holes do not tell the parts apart, the field alone is trusted.
        change = np.linalg.lstsq(parts, truth - parts[:, 0], rcond=1e-3)[0]
        self.blend.assign(change + np.array([1, 0, 0]))

    def fill(self, pixels: np.ndarray, missing: np.ndarray, guess: Guess) -> np.ndarray:
        """Images whose values count only where `missing` is true."""
        blended = np.dot(self._parts(pixels, missing, guess), self.blend.numpy())
        return np.clip(self.mean.numpy() + blended, 0, 1)
