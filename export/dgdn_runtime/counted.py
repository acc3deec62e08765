"""The places of an image that count, as a model stores them: a size, and a bit for each pixel."""

import base64
import functools

import numpy as np
from PIL import Image


def encode(places: np.ndarray) -> str:
    """Give the text that stands for a 2-D array of booleans."""
    bits = base64.b64encode(np.packbits(places).tobytes()).decode()
    return f"{places.shape[0]} {places.shape[1]} {bits}"


@functools.lru_cache(maxsize=8)
def inside(text: str, size: tuple[int, ...]) -> np.ndarray:
    """Give those booleans, stretched to this height and width. Raises `ValueError`."""
    height, width, bits = text.split(" ")
    flat = np.unpackbits(np.frombuffer(base64.b64decode(bits), "uint8"))
    places = flat[: int(height) * int(width)].reshape(int(height), int(width))
    return (
        np.asarray(Image.fromarray(places).resize((size[1], size[0]), Image.Resampling.NEAREST)) > 0
    )
