"""Filling in unknown pixels.

A Gaussian field over the pixels gives each hole its most likely content, once as if its waves were
independent and once with their correlations, which know what is usually where. The decoder adds a
guess of its own, whose gap to the known pixels the field carries into the hole.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from scipy import fft, ndimage

from dgdn_runtime import InputError
from keras_dgdn.conjugate_gradients import solve

# The decoder's versions of images, given which of their pixels are unknown.
Guess = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]
# The blend is fitted on at most this many pixel values, with holes of this share of each side.
_TRIED, _HOLE = 2**20, 0.35
# Fewer images than this are used several times, each time with another hole.
_LEAST_TRIED = 32
# The correlations of this many of the strongest waves are kept, and shrunk by this share.
_CORRELATED, _SHRINKAGE = 1024, 0.15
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


def _mix(images: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return np.dot(images.reshape(-1, len(colours)), colours).reshape(images.shape)


def _waves(images: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return fft.dctn(_mix(images, colours), axes=(1, 2), norm="ortho")


class Filler(keras.layers.Layer):
    """The field, whose axes are cosine waves in each principal colour, and how far to trust it.

    Attributes:
        correlations: The upper triangle for the strongest waves. It is empty before `fit`, and in a
            model of format version 2 or older.
    """

    def __init__(self, image_shape: tuple[int, int, int], **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        shapes = {"mean": image_shape, "colours": image_shape[2:] * 2}
        shapes |= {"precisions": image_shape, "blend": (5,)}
        self.mean, self.colours, self.precisions, self.blend = (
            self.add_weight(shape, "zeros", trainable=False, name=name)
            for name, shape in shapes.items()
        )
        self.correlations = np.zeros(0, "float16")
        self.built = True

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store["correlations"] = self.correlations

    def load_own_variables(self, store: Any) -> None:
        stored = {name: np.asarray(store[name]) for name in store.keys()}  # noqa: SIM118
        self.correlations = stored.pop("correlations", self.correlations[:0])
        super().load_own_variables(stored)

    def copy_from(self, other: "Filler") -> None:
        """Take all that another model's has learned."""
        self.set_weights(other.get_weights())
        self.correlations = other.correlations

    def _strongest(self) -> np.ndarray:
        return np.argsort(self.precisions.numpy().ravel(), kind="stable")[:_CORRELATED]

    def _decorrelating(self) -> Callable[[np.ndarray], np.ndarray]:
        """The product with the inverse of the correlations, for waves of unit variance."""
        chosen = self._strongest()
        upper = np.zeros((len(chosen),) * 2, "float32")
        upper[np.triu_indices(len(chosen))] = self.correlations
        matrix = (1 - _SHRINKAGE) * (upper + np.triu(upper, 1).T)
        inverse = np.linalg.inv(matrix + _SHRINKAGE * np.eye(len(chosen), dtype="float32"))

        def multiply(waves: np.ndarray) -> np.ndarray:
            flat = waves.reshape(len(waves), -1)
            flat[:, chosen] = flat[:, chosen] @ inverse
            return flat.reshape(waves.shape)

        return multiply

    def smooth(
        self, pixels: np.ndarray, missing: np.ndarray, strengths: Any = 1, decorrelate: Any = None
    ) -> np.ndarray:
        """The field's conditional mean. Each image may scale each wave's variance."""
        mean, colours, precisions, _ = self.get_weights()
        own, roots = precisions / strengths, np.sqrt(precisions / strengths)

        def in_holes(waves: np.ndarray) -> np.ndarray:
            return _mix(fft.idctn(waves, axes=(1, 2), norm="ortho"), colours.T) * missing

        def multiply(images: np.ndarray) -> np.ndarray:
            waves = _waves(images, colours)
            return in_holes(decorrelate(waves * roots) * roots if decorrelate else waves * own)

        def inverse(images: np.ndarray) -> np.ndarray:
            """A photograph's precisions span six powers of ten, which would take 500 steps."""
            return in_holes(_waves(images, colours) * (strengths / precisions))

        known = np.where(missing, 0, pixels - mean)
        return mean + known + solve(multiply, -multiply(known), 0 * known, 0.5, 100, inverse)

    def strengths(self, pixels: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """How strong each image's waves are, beside the usual. Its edges then keep their course."""
        mean, colours, precisions, _ = self.get_weights()
        found = np.square(_waves(self.smooth(pixels, missing) - mean, colours)) * precisions
        found = ndimage.gaussian_filter(found, _POOLED_WAVES, axes=(1, 2))
        return found + 0.05 * found.mean(axis=(1, 2, 3), keepdims=True) + 1e-3

    def _parts(self, pixels: np.ndarray, missing: np.ndarray, guess: Guess) -> np.ndarray:
        """The field's fills, then each guess and the field's fill of that; all less the mean."""
        strengths, decorrelate = self.strengths(pixels, missing), None
        parts = [self.smooth(pixels, missing, strengths)]
        if len(self.correlations):
            decorrelate = self._decorrelating()
            parts += [self.smooth(pixels, missing, each, decorrelate) for each in (1, strengths)]
        for decoded in guess(parts[-1], missing):
            parts += [decoded, self.smooth(decoded, missing, strengths, decorrelate)]
        return np.stack(parts, axis=-1) - self.mean.numpy()[..., None]

    def fit(self, pixels: np.ndarray) -> None:
        """Fit the field to training images, on the scale of 0 to 1. The blend is left at zero."""
        mean = pixels.mean(axis=0)
        flat = (pixels - mean).reshape(-1, pixels.shape[3])
        colours = np.linalg.eigh(flat.T @ flat)[1]
        waves = _waves(pixels - mean, colours)
        precisions = 1 / (np.square(waves).mean(axis=0) + 1e-5)
        self.set_weights([mean, colours, precisions, np.zeros(5)])
        even = (waves * np.sqrt(precisions)).reshape(len(waves), -1)[:, self._strongest()]
        # Each image counts about the same, so that a few busy ones do not decide.
        even /= np.sqrt(np.square(even).mean(axis=1, keepdims=True) + 0.1)
        products = even.T @ even / (len(even) * np.square(even).mean() + 1e-9)
        self.correlations = products[np.triu_indices(len(products))].astype("float16")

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
