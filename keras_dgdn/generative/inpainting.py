"""Filling in unknown pixels.

The decoder knows what belongs in a hole. It is asked in two ways: through the encoder, and through
those of its samples that best match the known pixels. Neither image quite meets the known pixels
around the hole, and a Gaussian field over the pixels carries that gap smoothly into it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from scipy import fft, ndimage

from dgdn_runtime import InputError
from keras_dgdn.solving import solve

# The decoder's two versions of images, given which of their pixels are unknown.
Guess = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]
# The blend is fitted on at most this many pixel values, with holes of this share of each side.
_TRIED, _HOLE = 2**20, 0.35
# Fewer images than this are used several times, each time with another hole.
_LEAST_TRIED = 32
# How many samples make up a match, and the ridge, beside their mean squared distance from its mean.
_MATCHED, _RIDGE = 200, 0.5
# An image's own spectrum is averaged over about this many waves each way.
_POOLED_WAVES = 2.5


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


def match(pixels: np.ndarray, missing: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """For each image, the posterior mean under a Gaussian of the samples most like it."""
    flat, known = pixels.reshape(len(pixels), -1), ~missing.reshape(len(pixels), -1)
    samples, known = samples.reshape(len(samples), -1), known.astype("float32")
    distances = known @ np.square(samples).T - 2 * (flat * known) @ samples.T
    found = []
    for own, seen, near in zip(flat, known, distances.argsort(kind="stable"), strict=True):
        centre = (spread := samples[near[:_MATCHED]]).mean(axis=0)
        spread -= centre
        products = (shown := spread * seen) @ shown.T
        products[np.diag_indices(len(spread))] += _RIDGE * products.diagonal().mean() + 1e-6
        found.append(centre + np.linalg.solve(products, shown @ (own - centre)) @ spread)
    return np.clip(found, 0, 1).reshape(pixels.shape)


def _mix(images: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return np.dot(images.reshape(-1, len(colours)), colours).reshape(images.shape)


def _waves(images: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return fft.dctn(_mix(images, colours), axes=(1, 2), norm="ortho")


class Filler(keras.layers.Layer):
    """The field, whose axes are cosine waves in each principal colour, and how far to trust it."""

    def __init__(self, image_shape: tuple[int, int, int], **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        shapes = {"mean": image_shape, "colours": image_shape[2:] * 2}
        shapes |= {"precisions": image_shape, "blend": (5,)}
        self.mean, self.colours, self.precisions, self.blend = (
            self.add_weight(shape, "zeros", trainable=False, name=name)
            for name, shape in shapes.items()
        )
        self.built = True

    def smooth(self, pixels: np.ndarray, missing: np.ndarray, strengths: Any = 1) -> np.ndarray:
        """The field's conditional mean. Each image may scale each wave's variance."""
        mean, colours, precisions, _ = self.get_weights()

        def scaled(factors: np.ndarray, images: np.ndarray) -> np.ndarray:
            mixed = fft.idctn(_waves(images, colours) * factors, axes=(1, 2), norm="ortho")
            return _mix(mixed, colours.T) * missing

        # A photograph's precisions span six powers of ten, which alone would take 500 steps.
        multiply = partial(scaled, precisions / strengths)
        inverse = partial(scaled, strengths / precisions)
        known = np.where(missing, 0, pixels - mean)
        return mean + known + solve(multiply, -multiply(known), 0 * known, 0.5, 100, inverse)

    def strengths(self, pixels: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """How strong each image's waves are, beside the usual. Its edges then keep their course."""
        mean, colours, precisions, _ = self.get_weights()
        found = np.square(_waves(self.smooth(pixels, missing) - mean, colours)) * precisions
        found = ndimage.gaussian_filter(found, _POOLED_WAVES, axes=(1, 2))
        return found + 0.05 * found.mean(axis=(1, 2, 3), keepdims=True) + 1e-3

    def _parts(self, pixels: np.ndarray, missing: np.ndarray, guess: Guess) -> np.ndarray:
        """The field's fill, then each guess and the field's fill of that; all less the mean."""
        strengths = self.strengths(pixels, missing)
        parts = [smoothed := self.smooth(pixels, missing, strengths)]
        for decoded in guess(smoothed, missing):
            parts += [decoded, self.smooth(decoded, missing, strengths)]
        return np.stack(parts, axis=-1) - self.mean.numpy()[..., None]

    def fit(self, pixels: np.ndarray) -> None:
        """Fit the field to training images, on the scale of 0 to 1. The blend is left at zero."""
        mean = pixels.mean(axis=0)
        flat = (pixels - mean).reshape(-1, pixels.shape[3])
        colours = np.linalg.eigh(flat.T @ flat)[1]
        precisions = 1 / (np.square(_waves(pixels - mean, colours)).mean(axis=0) + 1e-5)
        self.set_weights([mean, colours, precisions, np.zeros(5)])

    def best_blend(self, pixels: np.ndarray, unknown: np.ndarray, guess: Guess) -> np.ndarray:
        """The blend that best fills new holes in the known pixels of these images."""
        most = min(500, max(4, _TRIED // pixels[0].size))
        rows = np.arange(min(most, max(len(pixels), _LEAST_TRIED))) % len(pixels)
        pixels, unknown = pixels[rows], unknown[rows]
        holes = random_holes(pixels.shape, np.random.default_rng(0))
        parts = self._parts(pixels, holes | unknown, guess)[holes & ~unknown]
        truth = (pixels - self.mean.numpy())[holes & ~unknown]
        # Where the holes do not tell the parts apart, the field alone is trusted.
        change = np.linalg.lstsq(parts, truth - parts[:, 0], rcond=1e-3)[0]
        return (change + np.eye(5)[0]).astype("float32")

    def fill(self, pixels: np.ndarray, missing: np.ndarray, guess: Guess, blend: Any) -> np.ndarray:
        """Images whose values count only where `missing` is true."""
        blended = np.dot(self._parts(pixels, missing, guess), blend)
        return np.clip(self.mean.numpy() + blended, 0, 1)
