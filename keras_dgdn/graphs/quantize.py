"""Quantizing an exported classifier to 8-bit integers."""

import logging
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnxruntime import quantization

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule
from dgdn_runtime.session import open_session
from keras_dgdn.features import keys
from keras_dgdn.graphs import ExportError, quantize_backbone

MIN_IMAGES = 20
_CALIBRATION_IMAGES = 256
# A batch has at most this many images or about this many pixel values. So many batches are timed.
_BATCH, _BATCH_VALUES, _TIMED = 64, 2**18, 8


class Comparison(NamedTuple):
    """The int8 graph beside the float one. `changed` is the share of labels that differ."""

    float_bytes: int
    int8_bytes: int
    float_ms: float
    int8_ms: float
    changed: float
    compared: int


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self._feeds = ({"image": images[i : i + 8]} for i in range(0, len(images), 8))

    def get_next(self) -> Any:
        return next(self._feeds, None)


def _with_fixed_scales(graph: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(graph, source)
        quantization.quantize_static(
            source,
            target,
            _Reader(images),
            # The code and the head hold few of the weights and most of the sensitivity.
            op_types_to_quantize=["Conv", "Relu", "MaxPool"],
            per_channel=True,
            # Weights of 7 bits cannot overflow on processors without VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        return onnx.load(target)


def _to_int8(graph: onnx.ModelProto, images: np.ndarray) -> tuple[bytes, int]:
    """The new file, and how many of the first images it was calibrated on."""
    # The quantizer logs advice on preprocessing, which an already folded graph does not need.
    logging.disable(logging.WARNING)
    try:
        if quantize_backbone.is_transformer(graph):
            made, used = quantize_backbone.to_int8(graph), 0
        else:
            used = min(_CALIBRATION_IMAGES, len(images) // 2)
            made = _with_fixed_scales(graph, images[:used])
    finally:
        logging.disable(logging.NOTSET)
    # The cache holds the float backbone's features, which this file would not give.
    kept = {p.key: p.value for p in made.metadata_props if p.key != keys.CACHE_PROPERTY}
    onnx.helper.set_model_props(made, kept)
    return made.SerializeToString(), used


def quantize(
    graph: onnx.ModelProto, images: np.ndarray, limit: float, rule: Rule
) -> tuple[bytes, Comparison]:
    """Calibrate on the first images, if that is needed, and compare on the rest.

    Raises:
        ExportError: If more than the share `limit` of those images' labels change.
    """
    if any(node.op_type == "Loop" for node in graph.graph.node):
        raise InputError(
            "Expected an export of one pass to quantize: int8 does not reach inside the loop over "
            "draws. Found one of several draws. Pass --draws 0 or --draws 1."
        )
    if len(images) < MIN_IMAGES:
        raise InputError(
            f"Expected {MIN_IMAGES} or more images to calibrate on. Found {len(images)}."
        )
    made, first = _to_int8(graph, images)
    graphs = [graph.SerializeToString(), made]
    size = min(_BATCH, max(1, _BATCH_VALUES // images[0].size))
    sessions = [open_session(each, "the export", "cpu", None) for each in graphs]
    differs: list[bool] = []
    times: list[list[float]] = [[], []]
    for start in range(first, len(images), size):
        batch, labels = images[start : start + size], []
        for session, record in zip(sessions, times, strict=True):
            labels.append(rule.choose(session.run(["probabilities"], {"image": batch})[0]))
            if len(record) < _TIMED:
                started = time.perf_counter()  # The second run is timed: the first warms up.
                session.run(["probabilities"], {"image": batch})
                record.append(1000 * (time.perf_counter() - started) / len(batch))
        differs.extend(labels[0] != labels[1])
    changed = float(np.mean(differs))
    if changed > limit:
        raise ExportError(
            f"The int8 export was not written. Expected it to change at most {limit:.2%} of the "
            f"predictions. Found that it changes {changed:.2%} of {len(differs)}."
        )
    float_ms, int8_ms = map(statistics.median, times)
    return graphs[1], Comparison(
        len(graphs[0]), len(graphs[1]), float_ms, int8_ms, changed, len(differs)
    )
