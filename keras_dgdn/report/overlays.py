"""Heat maps, drawn over their images."""

from typing import Any

import numpy as np
from PIL import Image

from dgdn_runtime.predictor import Predictor
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.report import figures

# A smaller image is enlarged, so that the heat does not hide it.
_LEAST_SIDE, _CARD_SIDE = 224, 160
# The colours of the coolest and the hottest place, and how much of the image the hottest hides.
_COOL, _HOT, _OPACITY = (255, 220, 0), (255, 0, 0), 0.6


def overlay(pixels: np.ndarray, scale: Preprocessing, heat: np.ndarray) -> Image.Image:
    """The image, clear where the heat is at or below its median, and red where it is highest."""
    picture = figures.as_picture((pixels.astype("float32") - scale.low) / (scale.high - scale.low))
    factor = max(1, _LEAST_SIDE // max(picture.size))
    size = (factor * picture.width, factor * picture.height)
    below = np.asarray(picture.convert("RGB").resize(size, Image.Resampling.NEAREST))
    above = heat - np.median(heat)
    share = Image.fromarray((above / (above.max() + 1e-12)).astype("float32"))
    hot = np.asarray(share.resize(size, Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    colour = np.array(_COOL) + hot * np.subtract(_HOT, _COOL)
    return Image.fromarray((below + _OPACITY * hot**1.5 * (colour - below)).astype("uint8"))


def card(predictor: Predictor, pixels: np.ndarray) -> dict[str, Any]:
    """An image for a page, under its heat if the model gives any, with the model's answer."""
    (said,), scale = predictor.predict(pixels[None]), predictor.metadata.preprocessing
    if said.heat is None:
        return {"picture": figures.thumbnail(pixels, scale), "said": said}
    picture = overlay(pixels, scale, said.heat)
    picture.thumbnail((_CARD_SIDE, _CARD_SIDE))
    return {"picture": figures.embedded(picture), "said": said}
