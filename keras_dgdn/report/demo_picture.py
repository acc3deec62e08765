"""The demo's picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dgdn_runtime import Prediction
from dgdn_runtime.storage import replacing

_COLUMNS = 12


def save_predictions(
    path: Path,
    images: np.ndarray,
    reconstructions: np.ndarray,
    predictions: Sequence[Prediction],
    labels: Sequence[str],
    title: str,
) -> None:
    """Draw grey 8-bit images, each over its reconstruction and under its prediction."""
    rows = -(-len(images) // _COLUMNS)
    figure = Figure(figsize=(10, 1.95 * rows + 0.5), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots(rows, _COLUMNS, squeeze=False).ravel()
    for axis in axes:
        axis.set_axis_off()
    for axis, image, decoded, guess, label in zip(
        axes, images, reconstructions, predictions, labels, strict=False
    ):
        axis.imshow(np.vstack([image, decoded])[..., 0], cmap="gray", vmin=0, vmax=255)
        right = guess.label == label
        text = (
            f"{guess.label} ({guess.probability:.0%})" if right else f"{guess.label}, not {label}"
        )
        axis.set_title(text, fontsize=9, color="black" if right else "firebrick", parse_math=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)
