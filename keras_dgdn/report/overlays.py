"""Images as a person should see them, and heat maps and boxes drawn over them."""

import contextlib
import dataclasses
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from dgdn_runtime import InputError, Prediction, decoding
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.images import Split
from keras_dgdn.report import figures

# A smaller image is enlarged, so that the heat does not hide it.
_LEAST_SIDE, _CARD_SIDE, _HEAT_SIDE = 224, 640, 64
# The colours of the coolest and the hottest place, and how much of the image the hottest hides.
_COOL, _HOT, _OPACITY = (255, 220, 0), (255, 0, 0), 0.6
# The colour of a box, and how many steps along a side its edges can take.
_BOX, _FINE = (0, 229, 255), 1000


def in_its_own_shape(file: str, scale: Preprocessing, longest: int) -> np.ndarray:
    """A file's pixels as a model reads them, but not stretched, and shrunk only to this side."""
    header = decoding.inspect(file, scale.reader)
    factor = min(1, longest / max(header.height, header.width))
    height, width = (max(1, round(side * factor)) for side in (header.height, header.width))
    shape = (height, width, scale.image_shape[2])
    return dataclasses.replace(scale, image_shape=shape, region="").read(file)


def glow(heat: np.ndarray, size: tuple[int, int] = (_HEAT_SIDE, _HEAT_SIDE)) -> Image.Image:
    """A picture that is clear where the heat is at or below its median, and red at its highest."""
    # Bilinear enlargement never overshoots, where a bicubic one draws rings round a hot place.
    above = (heat - np.median(heat)).clip(0)
    share = Image.fromarray((above / (above.max() + 1e-12)).astype("float32"))
    hot = np.asarray(share.resize(size, Image.Resampling.BILINEAR)).clip(0, 1)[..., None]
    colour = np.array(_COOL) + hot * np.subtract(_HOT, _COOL)
    return Image.fromarray(np.dstack([colour, 255 * _OPACITY * hot**1.5]).astype("uint8"))


def embedded_glow(heat: np.ndarray | None) -> str | None:
    """Any heat's `glow`, as the address that holds it."""
    return None if heat is None else figures.embedded(glow(heat))


def _boxes(predictor: Predictor, said: Prediction) -> list[list[float]]:
    """The boxes of a result's defects, as shares of the image's sides."""
    found = predictor.regions_in(said, (_FINE, _FINE)) or []
    return [[edge / _FINE for edge in region.box] for region in found]


def overlay(pixels: np.ndarray, predictor: Predictor, said: Prediction) -> Image.Image:
    """The image under the `glow` of its heat, with a box round each defect."""
    assert said.heat is not None
    scale = predictor.metadata.preprocessing
    picture = figures.as_picture(scale.to_unit(pixels))
    factor = max(1, _LEAST_SIDE // max(picture.size))
    size = (factor * picture.width, factor * picture.height)
    below = picture.convert("RGBA").resize(size, Image.Resampling.NEAREST)
    drawn = Image.alpha_composite(below, glow(said.heat, size)).convert("RGB")
    for box in _boxes(predictor, said):
        edges = np.multiply(box, np.tile(np.subtract(size, 1), 2)).tolist()
        ImageDraw.Draw(drawn).rectangle(edges, outline=_BOX, width=1 + max(size) // 300)
    return drawn


def card(predictor: Predictor, split: Split, row: int) -> dict[str, Any]:
    """For a page: an image in more detail than the model saw, any heat, and the model's answer."""
    pixels, scale = split.x[row], predictor.metadata.preprocessing
    (said,) = predictor.predict(pixels[None])
    if file := split.files.path(row):
        with contextlib.suppress(InputError):  # The file may have gone since it was first read.
            pixels = in_its_own_shape(file, scale, _CARD_SIDE)
    picture = figures.as_picture(scale.to_unit(pixels))
    return {
        "picture": figures.embedded(picture, "JPEG" if max(picture.size) > 128 else "PNG"),
        "aspect": round(picture.width / picture.height, 3),
        "heat": embedded_glow(said.heat),
        # A page shows these only while the image is flagged, and its threshold may change.
        "boxes": _boxes(predictor, dataclasses.replace(said, novel=True)),
        "said": said,
        "novelty": said.novelty,
        "file": split.files[row],
    }
