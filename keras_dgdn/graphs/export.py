"""Exporting a model: convert, describe, verify, and only then write."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx

from dgdn_runtime.storage import replacing
from keras_dgdn.graphs import ExportError
from keras_dgdn.graphs.finishing import finish
from keras_dgdn.graphs.joining import behind_backbone
from keras_dgdn.graphs.verify import verify
from keras_dgdn.tracing.convert import convert


def _convert_in_tensorflow(model: Any, settings: dict[str, Any]) -> onnx.ModelProto:
    """tf2onnx reads only TensorFlow graphs, and a process has one backend, so start another."""
    if importlib.util.find_spec("tensorflow") is None:
        raise ExportError(
            "Exporting needs TensorFlow, which is not installed. Save the model, and run "
            "`dgdn export` on it where TensorFlow is."
        )
    with tempfile.TemporaryDirectory() as folder:
        saved, exported = Path(folder, "model.keras"), Path(folder, "model.onnx")
        model.save(saved)
        backbone = model.backbone.source if model.backbone else ""
        if backbone is None:
            model.backbone.network.save(backbone := Path(folder, "backbone.keras"))
        script = (
            "import json, sys, keras_dgdn; _, saved, exported, backbone, settings = sys.argv;"
            "model = keras_dgdn.load(saved, backbone=backbone or None);"
            "model.export(exported, **json.loads(settings))"
        )
        result = subprocess.run(
            [sys.executable, "-c", script, saved, exported, backbone, json.dumps(settings)],
            env=os.environ | {"KERAS_BACKEND": "tensorflow"},
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode:
            raise ExportError(f"The export failed: {result.stderr.strip().splitlines()[-1]}")
        return onnx.load(exported)


def to_onnx(model: Any, settings: dict[str, Any]) -> onnx.ModelProto:
    """The function `model.answering(**settings)`, as a graph that is checked against Keras."""
    model = model.for_export()
    function, pixels = model.answering(**settings), model.pixel_scale.get()
    if keras.backend.backend() == "tensorflow":
        graph = behind_backbone(model, function) if model.backbone else convert(function, pixels)
        finish(graph, model.metadata())
    else:
        graph = _convert_in_tensorflow(model, settings)

    def reference(images: np.ndarray) -> dict[str, np.ndarray]:
        # A GPU may multiply with fewer bits than the tolerance allows.
        with keras.device("cpu:0"):
            outputs = function(keras.ops.convert_to_tensor(images))
            return keras.tree.map_structure(keras.ops.convert_to_numpy, outputs)

    verify(graph, reference, pixels)
    return graph


def export_onnx(model: Any, path: str | os.PathLike[str], settings: dict[str, Any]) -> None:
    """Write `to_onnx` to `path`."""
    graph = to_onnx(model, settings)
    with replacing(path) as draft:
        draft.write_bytes(graph.SerializeToString())
