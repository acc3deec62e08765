"""Tracing a model's prediction and converting it to an ONNX graph."""

import logging
from collections.abc import Callable
from typing import Any

import onnx

from dgdn_runtime.preprocessing import Preprocessing

OPSET = 17
# The oldest IR version that holds this opset, so that older runtimes open the file.
IR_VERSION = 8


def convert(function: Callable[[Any], dict[str, Any]], pixels: Preprocessing) -> onnx.ModelProto:
    """The graph of `function`, whose input is named `image` and has a free batch size."""
    import tensorflow as tf
    import tf2onnx

    signature = [tf.TensorSpec((None, *pixels.image_shape), pixels.dtype, "image")]
    traced = tf.function(function, input_signature=signature, autograph=False)
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    graph, _ = tf2onnx.convert.from_function(traced, signature, opset=OPSET)
    graph.ir_version = IR_VERSION
    graph.producer_name = "keras-dgdn"
    for value in (*graph.graph.input, *graph.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    used = {node.domain for node in graph.graph.node}
    for opset in [opset for opset in graph.opset_import if opset.domain not in used]:
        graph.opset_import.remove(opset)
    return graph
