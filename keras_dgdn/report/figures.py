"""The report's pictures, in forms that a page can hold inside itself."""

import base64
import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from dgdn_runtime.preprocessing import Preprocessing

_THUMBNAIL_SIDE = 128


def _address(kind: str, data: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"


def as_picture(unit: np.ndarray) -> Image.Image:
    """Pixels from 0 to 1. Two channels are magenta and green, and more take turns at RGB."""
    count = unit.shape[2]
    if count < 4:
        shown = unit[..., [0, [0, 1, 0], [0, 1, 2]][count - 1]]
    else:
        shown = np.dstack([unit[..., colour::3].max(axis=2) for colour in range(3)])
    return Image.fromarray(np.rint(255 * shown.clip(0, 1)).astype("uint8"))


def embedded(picture: Image.Image, kind: str = "PNG") -> str:
    """A picture as the address that holds it."""
    picture.save(data := io.BytesIO(), kind, quality=85)
    return _address(kind.lower(), data)


def thumbnail(pixels: np.ndarray, scale: Preprocessing) -> str:
    """An image as the model sees it."""
    picture = as_picture(scale.to_unit(pixels))
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    return embedded(picture)


def curves(history: Mapping[str, Sequence[float]], kept_step: int) -> str:
    """A panel for each term against the step, with a line at the checkpoint that was kept."""
    from matplotlib.figure import Figure

    terms = [name for name in history if name != "step" and not name.startswith("val_")]
    rows = math.ceil(len(terms) / 4)
    figure = Figure(figsize=(10, 2.2 * rows + 0.4), layout="constrained")
    for i, term in enumerate(terms):
        axes = figure.add_subplot(rows, 4, i + 1, title=term, xlabel="step")
        axes.plot(history["step"], history[term], ".-", label="training")
        # These mean something else without unlabeled images.
        if f"val_{term}" in history and term not in ("loss", "consistency", "latent_label"):
            axes.plot(history["step"], history[f"val_{term}"], ".-", label="validation")
        axes.axvline(kept_step, color="grey", linestyle=":", label="kept")
        axes.spines[["top", "right"]].set_visible(False)
    richest = max(
        (axes.get_legend_handles_labels() for axes in figure.axes), key=lambda h: len(h[0])
    )
    figure.legend(*richest, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(data := io.BytesIO(), format="svg", metadata={"Date": None})
    return _address("svg+xml", data)
