"""The engine of a Keras network, which is converted to ONNX once and kept in the cache folder.

The converter copies a graph many times, so it is given the weights as inputs. What it writes is
then small, and the weights are put in afterwards.
"""

import contextlib
import functools
import math
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import onnxruntime

from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.session import open_session
from dgdn_runtime.storage import replacing
from keras_dgdn.features import engines, keys
from keras_dgdn.features.backbone import TRIAL_IMAGES, Backbone
from keras_dgdn.features.keras_network import KerasNetwork
from keras_dgdn.tracing import convert, fusing

# A network with fewer weights is done in Keras before it could be converted.
_WORTH_CONVERTING = 1_000_000


class Converted(engines.Engine):
    """Converts a backbone whose network is a Keras model. `path` is where its graph is kept."""

    def __init__(self, backbone: Backbone, scale: Preprocessing, path: Path) -> None:
        super().__init__(backbone, scale)
        assert isinstance(backbone.network, KerasNetwork)
        self._path, self._weights = path, backbone.network.layer.weights

    def _convert(self, weights: list[keras.Variable]) -> onnx.ModelProto:
        """The graph, in which these weights are inputs and any others are constants."""

        def features(pixels: Any, *values: Any) -> dict[str, Any]:
            with keras.StatelessScope(list(zip(weights, values, strict=True))):
                found = self._backbone.features(keras.ops, pixels, self._scale.bounds)
            return {keys.FEATURES: found}

        inputs = {keys.PIXELS: ((None, *self._scale.image_shape), "float32")}
        inputs |= {f"weight_{i}": (w.shape, w.dtype) for i, w in enumerate(weights)}
        model = convert.trace(features, inputs)
        fusing.fuse(model.graph)
        return model

    def _with_weights(self, bare: onnx.ModelProto) -> bytes:
        model = onnx.ModelProto()
        model.CopyFrom(bare)
        used = {name for node in model.graph.node for name in node.input}
        for name in (each.name for each in model.graph.input[1:] if each.name in used):
            array = self._weights[int(name.removeprefix("weight_"))].numpy()
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        del model.graph.input[1:]
        return model.SerializeToString()

    def exact(self, images: np.ndarray) -> np.ndarray:
        with keras.device("cpu:0"):
            pixels = keras.ops.convert_to_tensor(images)
            found = self._backbone.features(keras.ops, pixels, self._scale.bounds)
            return keras.ops.convert_to_numpy(found)

    @functools.cached_property
    def _ready(self) -> tuple[onnx.ModelProto, engines.Compute] | None:
        """The graph without weights and the function that runs it, if those agree with Keras."""
        probe = keys.probe(self._scale)
        expected = self.exact(probe.repeat(TRIAL_IMAGES, axis=0))[:1]
        # A file that is missing, damaged or another network's is converted again.
        for kept in (True, False):
            with contextlib.suppress(Exception):  # Somebody else's network fails in many ways.
                if kept:
                    bare = onnx.load(self._path, load_external_data=False)
                else:
                    bare = self._convert(self._weights)
                    with contextlib.suppress(OSError), replacing(self._path) as draft:
                        onnx.save(bare, draft)
                session = open_session(self._with_weights(bare), "the backbone", "cpu", threads=1)
                if keys.close(engines.in_session(session, probe), expected, engines.TOLERANCE):
                    return bare, functools.partial(engines.in_session, session)
        return None

    @functools.cached_property
    def compute(self) -> engines.Compute:
        large = sum(math.prod(each.shape) for each in self._weights) >= _WORTH_CONVERTING
        convertible = keras.backend.backend() == "tensorflow"
        if large and convertible and not engines.has_gpu() and self._ready:
            return self._ready[1]
        return engines.in_keras(self._backbone, self._scale)

    def graph(self) -> onnx.ModelProto:
        options = onnxruntime.SessionOptions()
        # This level works out what follows from the weights alone, in standard operations.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.log_severity_level = 3
        options.add_session_config_entry("session.disable_prepacking", "1")
        # Some networks convert only with their weights as constants.
        source = self._with_weights(self._ready[0] if self._ready else self._convert([]))
        with tempfile.TemporaryDirectory() as folder:
            options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
            onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
            model = onnx.load(options.optimized_model_filepath)
        onnx.compose.add_prefix_graph(model.graph, keys.PREFIX, inplace=True)
        last = onnx.helper.make_node("Identity", [keys.PREFIX + keys.FEATURES], [keys.FEATURES])
        model.graph.node.append(last)
        convert.tidy(model)
        return model
