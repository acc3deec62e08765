"""A backbone as an ONNX graph, which is converted once and then kept in the cache folder.

The converter copies a graph many times, so it is given the weights as inputs. What it writes is
then small, and the weights are put in afterwards.
"""

import contextlib
import functools
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import onnxruntime

from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.session import open_session
from dgdn_runtime.storage import replacing
from keras_dgdn.features import keys
from keras_dgdn.features.backbone import TRIAL_IMAGES, Backbone
from keras_dgdn.features.keys import PIXELS
from keras_dgdn.tracing import convert, fusing

_TOLERANCE = 1e-3


class Converted:
    """The graph from `PIXELS` in float32 to `keys.FEATURES`. `path` is where it is kept."""

    def __init__(self, backbone: Backbone, scale: Preprocessing, path: Path) -> None:
        self._backbone, self._scale, self._path = backbone, scale, path

    def _convert(self) -> onnx.ModelProto:
        backbone, scale = self._backbone, self._scale
        weights = backbone.network.weights

        def features(pixels: Any, *values: Any) -> dict[str, Any]:
            with keras.StatelessScope(list(zip(weights, values, strict=True))):
                return {keys.FEATURES: backbone.features(pixels, *scale.bounds)}

        inputs = {PIXELS: ((None, *scale.image_shape), "float32")}
        inputs |= {f"weight_{i}": (w.shape, w.dtype) for i, w in enumerate(weights)}
        model = convert.trace(features, inputs)
        fusing.fuse(model.graph)
        return model

    def _with_weights(self, bare: onnx.ModelProto) -> bytes:
        model, weights = onnx.ModelProto(), self._backbone.network.weights
        model.CopyFrom(bare)
        used = {name for node in model.graph.node for name in node.input}
        for name in (each.name for each in model.graph.input[1:] if each.name in used):
            array = weights[int(name.removeprefix("weight_"))].numpy()
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        del model.graph.input[1:]
        return model.SerializeToString()

    def _open(self, bare: onnx.ModelProto) -> Any:
        return open_session(self._with_weights(bare), "the backbone", "cpu", threads=1)

    @functools.cached_property
    def _ready(self) -> tuple[onnx.ModelProto, Any, bool]:
        """The graph without weights, a session with them, and whether that agrees with Keras."""
        probe, scale = keys.probe(self._scale), self._scale
        copies = keras.ops.convert_to_tensor(probe.repeat(TRIAL_IMAGES, axis=0))
        found = self._backbone.features(copies, *scale.bounds)
        expected = keras.ops.convert_to_numpy(found)[:1]

        def agrees(session: Any) -> bool:
            gap = np.abs(session.run(None, {PIXELS: probe})[0] - expected).max()
            return bool(gap <= _TOLERANCE * np.abs(expected).max())

        # A file that is missing, damaged or another network's is converted again.
        with contextlib.suppress(Exception):
            bare = onnx.load(self._path, load_external_data=False)
            if agrees(session := self._open(bare)):
                return bare, session, True
        session = self._open(bare := self._convert())
        with contextlib.suppress(OSError), replacing(self._path) as draft:
            onnx.save(bare, draft)
        return bare, session, agrees(session)

    @functools.cached_property
    def works(self) -> bool:
        """Whether the network converts, and then gives the features that Keras does."""
        with contextlib.suppress(Exception):  # Somebody else's network fails in many ways.
            return self._ready[2]
        return False

    def features(self, images: np.ndarray) -> np.ndarray:
        """Each core takes whole images, one by one, so no core waits for another."""
        session, images = self._ready[1], np.asarray(images, "float32")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.concatenate(
                list(pool.map(lambda each: session.run(None, {PIXELS: each[None]})[0], images))
            )

    def graph(self) -> onnx.ModelProto:
        """The whole graph, with all that follows from the weights alone worked out."""
        options = onnxruntime.SessionOptions()
        # This level writes only standard operations, and nothing that suits just this processor.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.log_severity_level = 3
        options.add_session_config_entry("session.disable_prepacking", "1")
        with tempfile.TemporaryDirectory() as folder:
            options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
            source = self._with_weights(self._ready[0])
            onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
            return onnx.load(options.optimized_model_filepath)
