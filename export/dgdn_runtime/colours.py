"""Converting an image from its own colour profile to sRGB, which the backbones were trained on."""

import functools
import itertools

import numpy as np
from PIL import Image

# A profile that moves no colour by more than this, of 255, is sRGB under some name.
_SAME = 2
_COLOURS = np.array([list(itertools.product(range(0, 256, 51), repeat=3))], "uint8")


def _converted(pixels: np.ndarray, profile: bytes) -> np.ndarray:
    import imagecodecs

    return imagecodecs.cms_transform(
        np.ascontiguousarray(pixels),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="rgb" if pixels.shape[2] == 3 else "cmyk",
        outcolorspace="rgb",
    )


@functools.lru_cache(maxsize=8)
def _matters(profile: bytes, channels: int) -> bool:
    """A damaged profile, or one for other channels, is passed over as viewers do."""
    try:
        found = _converted(_COLOURS[..., [0, 1, 2, 0][:channels]], profile)
    except (RuntimeError, ValueError):
        return False
    return channels == 4 or np.abs(found.astype(int) - _COLOURS).max() > _SAME


def in_srgb(pixels: np.ndarray, profile: object) -> np.ndarray:
    """Convert RGB of 8 or 16 bits. Any other pixels stay as they are."""
    usable = pixels.shape[2] == 3 and pixels.dtype in (np.uint8, np.uint16)
    if usable and isinstance(profile, bytes) and _matters(profile, 3):
        return _converted(pixels, profile)
    return pixels


def picture_in_srgb(image: Image.Image) -> Image.Image:
    """Convert an 8-bit picture in colour, and keep any transparency."""
    profile, channels = image.info.get("icc_profile"), 4 if image.mode == "CMYK" else 3
    if not (isinstance(profile, bytes) and _matters(profile, channels)):
        return image
    colours = np.asarray(image if channels == 4 else image.convert("RGBA").convert("RGB"))
    found = Image.fromarray(_converted(colours, profile))
    if image.has_transparency_data:
        found.putalpha(image.convert("RGBA").getchannel("A"))
    return found
