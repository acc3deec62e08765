"""Exporting a model: make its graph, describe it, verify it, and only then write it."""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx

from dgdn_runtime.storage import replacing
from keras_dgdn.checks import refuse_idle
from keras_dgdn.features.cache import open_cache
from keras_dgdn.graphs import ExportError
from keras_dgdn.graphs.finishing import drop_heat, finish
from keras_dgdn.graphs.joining import behind_backbone
from keras_dgdn.graphs.verify import verify
from keras_dgdn.trained_model import Exportable


def _convert_in_tensorflow(model: Exportable, settings: dict[str, Any]) -> onnx.ModelProto:
    """tf2onnx reads only TensorFlow graphs, and a process has one backend, so start another."""
    if importlib.util.find_spec("tensorflow") is None:
        raise ExportError(
            "Exporting needs TensorFlow, which is not installed. Save the model, and run "
            "`dgdn export` on it where TensorFlow is."
        )
    with tempfile.TemporaryDirectory() as folder:
        saved, exported = Path(folder, "model.keras"), Path(folder, "model.onnx")
        model.save(saved)
        backbone = model.backbone.given if model.backbone else ""
        if not isinstance(backbone, str):
            backbone.save(backbone := Path(folder, "backbone.keras"))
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


def _verified(model: Exportable, settings: dict[str, Any]) -> tuple[onnx.ModelProto, bytes]:
    heat = settings.pop("heat", True)
    about, answer, keras = model.metadata(), model.answerer(**settings), sys.modules.get("keras")
    cache = open_cache(model.backbone, about.preprocessing) if model.backbone else None
    traced = model.is_traced or (cache and not cache.backbone.network.structure)
    if traced and keras and keras.backend.backend() != "tensorflow":
        graph = _convert_in_tensorflow(model, settings)
    else:
        graph = model.graph(**settings)
        graph = finish(behind_backbone(cache, graph) if cache else graph, about)
    if not heat:
        refuse_idle(graph.graph.output[-1].name != "heat", "--no-heat", "without a heat map")
        drop_heat(graph.graph)
    # A GPU may multiply with fewer bits than the tolerance allows.
    with keras.device("cpu:0") if keras else contextlib.nullcontext():
        return graph, verify(graph, answer, about.preprocessing, cache.exact if cache else None)


def to_onnx(model: Exportable, **settings: Any) -> onnx.ModelProto:
    """Give the export with these settings, once it is seen to agree with the model itself."""
    return _verified(model, settings)[0]


def export_onnx(model: Exportable, path: str | os.PathLike[str], **settings: Any) -> None:
    """Write the export with these settings to `path`, once it has been verified."""
    data = _verified(model, settings)[1]
    with replacing(path) as draft:
        draft.write_bytes(data)
