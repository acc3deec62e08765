"""Checking an exported graph against the model that it was made from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.session import open_session
from keras_dgdn.features import keys
from keras_dgdn.graphs import ExportError, parts
from keras_dgdn.trained_model import Answerer

TOLERANCE = 1e-4
# Rounding may decide between two words that are nearly as likely, so this many captions may differ.
_NEAR_TIES = 1
_IMAGES = 8
# A gap may also be so many times what rounding alone does to an output, up to this size.
_ROUNDINGS, _LARGEST_GAP = 10, 0.02


def probe_images(pixels: Preprocessing, count: int) -> np.ndarray:
    """Smooth random images with some grain, which stir a network more than plain noise does."""
    random = np.random.default_rng(count)
    height, width, channels = pixels.image_shape
    coarse = random.random((count, height // 4 + 1, width // 4 + 1, channels))
    unit = coarse.repeat(4, axis=1).repeat(4, axis=2)[:, :height, :width] ** 2
    unit = 0.9 * unit + 0.1 * random.random(unit.shape)
    return pixels.masked(pixels.cast(pixels.to_raw(unit)))


def _open(data: bytes) -> Any:
    try:
        onnx.checker.check_model(data)
        return open_session(data, "the export", "cpu", None)
    except (onnx.checker.ValidationError, InputError) as error:
        cause = str(error).partition("\n")[0]
        raise ExportError(f"The export was not written, since it does not load: {cause}") from None


def _gap(found: np.ndarray, expected: np.ndarray) -> float:
    """Probabilities are compared as they are, and the rest relative to their size."""
    return np.abs(found - expected).max() / max(1.0, np.abs(expected).max())


def _tolerances(reference: Answerer, features: np.ndarray, outputs: Any) -> dict[str, float]:
    """A patch's distance is a small difference of large numbers, which magnifies rounding."""
    nudged = reference(np.nextafter(features, np.float32(np.inf)))
    noise = {name: _gap(nudged[name], a) for name, a in outputs.items() if a.dtype.kind == "f"}
    return {name: np.clip(_ROUNDINGS * gap, TOLERANCE, _LARGEST_GAP) for name, gap in noise.items()}


def verify(
    graph: onnx.ModelProto,
    reference: Answerer,
    pixels: Preprocessing,
    features_of: Callable[[np.ndarray], np.ndarray] | None = None,
) -> bytes:
    """Give the graph's file, if it loads and agrees with `reference` on made-up images.

    It runs them together, and the first one alone. On a backbone, `reference` takes what
    `features_of` gives. The backbone is slow, so it sees two images, and what follows it sees all.

    Raises:
        ExportError: If it does not.
    """
    file = _open(data := graph.SerializeToString())
    differing, images = 0, probe_images(pixels, _IMAGES)
    outputs = reference(inputs := features_of(images) if features_of else images)
    if graph.graph.output[-1].name != "heat":
        outputs.pop("heat", None)
    trials = [(file, "image", images[:1]), (file, "image", images[: 2 if features_of else None])]
    tolerances = _tolerances(reference, inputs, outputs) if features_of else {}
    if features_of:
        trials.append((parts.open_rest(graph), keys.FEATURES, inputs))
    for session, given, batch in trials:
        served, size = session.run(list(outputs), {given: batch}), len(batch)
        for (name, whole), found in zip(outputs.items(), served, strict=True):
            expected = whole[:size]
            if name == "tokens":
                differing = max(differing, (found != expected).any(axis=1).sum())
                continue
            if name == "novel":  # It is the score against a constant.
                continue
            gap, most = _gap(found, expected), tolerances.get(name, TOLERANCE)
            if not gap <= most:
                raise ExportError(
                    f"The export was not written. Expected its `{name}` to be within {most:.2g} "
                    f"of the model's. Found a gap of {gap:.2g} at batch size {size}."
                )
    if differing > _NEAR_TIES:
        raise ExportError(
            "The export was not written. Expected its captions to be the model's. Found that "
            f"{differing} of {_IMAGES} differ."
        )
    return data
