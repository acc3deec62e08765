"""Checking an exported graph against Keras."""

from collections.abc import Callable

import numpy as np
import onnx

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.session import open_session
from keras_dgdn.graphs import ExportError

TOLERANCE = 1e-4
# Rounding may decide between two words that are nearly as likely, so this many captions may differ.
_NEAR_TIES = 1
_IMAGES = 8


def probe_images(pixels: Preprocessing, count: int) -> np.ndarray:
    """Smooth random images with some grain, which stir a network more than plain noise does."""
    random = np.random.default_rng(count)
    height, width, channels = pixels.image_shape
    coarse = random.random((count, height // 4 + 1, width // 4 + 1, channels))
    unit = coarse.repeat(4, axis=1).repeat(4, axis=2)[:, :height, :width] ** 2
    unit = 0.9 * unit + 0.1 * random.random(unit.shape)
    return pixels.cast(pixels.to_raw(unit))


def verify(
    graph: onnx.ModelProto,
    reference: Callable[[np.ndarray], dict[str, np.ndarray]],
    pixels: Preprocessing,
) -> None:
    """Raise `ExportError` unless the graph loads and agrees with `reference` on made-up images.

    It runs them together, and the first one alone.
    """
    try:
        onnx.checker.check_model(graph)
        session = open_session(graph.SerializeToString(), "the export", "cpu", None)
    except (onnx.checker.ValidationError, InputError) as error:
        cause = str(error).partition("\n")[0]
        raise ExportError(f"The export was not written, since it does not load: {cause}") from None
    differing, images = 0, probe_images(pixels, _IMAGES)
    outputs = reference(images)
    for size in (1, _IMAGES):
        served = session.run(list(outputs), {"image": images[:size]})
        for (name, whole), found in zip(outputs.items(), served, strict=True):
            expected = whole[:size]
            if name == "tokens":
                differing = max(differing, (found != expected).any(axis=1).sum())
                continue
            if name == "novel":  # It is the score against a constant.
                continue
            # Probabilities are compared as they are, and the rest relative to their size.
            gap = np.abs(found - expected).max() / max(1.0, np.abs(expected).max())
            if not gap <= TOLERANCE:
                raise ExportError(
                    f"The export was not written. Expected its `{name}` to be within {TOLERANCE:g} "
                    f"of Keras's. Found a gap of {gap:.2g} at batch size {size}."
                )
    if differing > _NEAR_TIES:
        raise ExportError(
            "The export was not written. Expected its captions to be Keras's. Found that "
            f"{differing} of {_IMAGES} differ."
        )
