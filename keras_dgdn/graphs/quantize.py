"""Quantizing an exported classifier to 8-bit integers."""

import logging
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnxruntime import quantization

from dgdn_runtime import InputError
from dgdn_runtime.session import open_session
from keras_dgdn.features import keys
from keras_dgdn.graphs import quantize_backbone

MIN_IMAGES = 20
_CALIBRATION_IMAGES = 256
# A batch has at most this many images or about this many pixel values. So many batches are timed.
_BATCH, _BATCH_VALUES, _TIMED = 64, 2**18, 8
_COMPARED = ("probabilities", "novelty")


class TryOut(NamedTuple):
    """What a graph gave for some images, by its outputs' names, and its time for one image."""

    given: dict[str, np.ndarray]
    milliseconds: float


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


def to_int8(graph: onnx.ModelProto, images: np.ndarray) -> tuple[onnx.ModelProto, int]:
    """Give the quantized graph, and say how many of the first images it was calibrated on.

    The graph is complete once `replace_thresholds` has given it its own.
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
    return made, used


def try_out(graphs: Sequence[onnx.ModelProto], images: np.ndarray) -> list[TryOut]:
    """Run some classifiers' graphs on these images in turns, for any probabilities and novelty."""
    sessions = [
        open_session(each.SerializeToString(), "the export", "cpu", None) for each in graphs
    ]
    names = [each.name for each in graphs[0].graph.output if each.name in _COMPARED]
    size = min(_BATCH, max(1, _BATCH_VALUES // images[0].size))
    records: list[tuple[list[Any], list[float]]] = [([], []) for _ in graphs]
    for start in range(0, len(images), size):
        batch = images[start : start + size]
        for session, (parts, times) in zip(sessions, records, strict=True):
            parts.append(session.run(names, {"image": batch}))
            if len(times) < _TIMED:
                started = time.perf_counter()  # The second run is timed: the first warms up.
                session.run(names, {"image": batch})
                times.append(1000 * (time.perf_counter() - started) / len(batch))
    return [
        TryOut(
            {name: np.concatenate([part[i] for part in parts]) for i, name in enumerate(names)},
            statistics.median(times),
        )
        for parts, times in records
    ]
