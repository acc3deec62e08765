"""Tracing a model's prediction and converting it to an ONNX graph."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from dgdn_runtime.preprocessing import Preprocessing

OPSET = 17
# The oldest IR version that holds this opset, so that older runtimes open the file.
IR_VERSION = 8


def _stop_carrying_constants(loop: onnx.NodeProto) -> None:
    """Let a loop's body read from outside what it never changes.

    tf2onnx passes weights from turn to turn, so ONNX Runtime would lay them out anew in each.
    """
    body = onnx.helper.get_node_attr_value(loop, "body")
    outer = {}
    # Inputs start with a count and a condition, and the body's outputs with a condition.
    for i in reversed(range(2, len(loop.input))):
        if body.input[i].name == body.output[i - 1].name:
            outer[body.input[i].name] = loop.input[i]
            del loop.input[i], body.input[i], body.output[i - 1], loop.output[i - 2]
    for node in body.node:
        node.input[:] = [outer.get(name, name) for name in node.input]


def _store_once(graph: onnx.GraphProto) -> None:
    """Let a matrix that has the values of a convolution's kernel be that kernel, reshaped."""
    kernels = {each.raw_data: each.name for each in graph.initializer if len(each.dims) == 4}
    for matrix in [each for each in graph.initializer if len(each.dims) == 2]:
        if kernel := matrix.raw_data and kernels.get(matrix.raw_data):
            shape = onnx.numpy_helper.from_array(np.array(matrix.dims), f"{matrix.name}/shape")
            reshape = onnx.helper.make_node("Reshape", [kernel, shape.name], [matrix.name])
            graph.node.insert(0, reshape)
            matrix.CopyFrom(shape)


def _erfc(graph: Any, node: Any, name: str, _: Any) -> Any:
    """ONNX has no erfc, which exact GELU is made of. It is 1 - erf."""
    one = graph.make_const(f"{name}/one", np.ones((), "float32"))
    erf = graph.make_node("Erf", node.input[:1])
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
    return node


def convert(function: Callable[[Any], dict[str, Any]], pixels: Preprocessing) -> onnx.ModelProto:
    """The graph of `function`, whose input is named `image` and has a free batch size."""
    import tensorflow as tf
    import tf2onnx

    signature = [tf.TensorSpec((None, *pixels.image_shape), pixels.dtype, "image")]
    traced = tf.function(function, input_signature=signature, autograph=False)
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    handlers: dict[str, Any] = {"Erfc": (_erfc, [])}
    graph, _ = tf2onnx.convert.from_function(traced, signature, OPSET, custom_op_handlers=handlers)
    for node in graph.graph.node:
        if node.op_type == "Loop":
            _stop_carrying_constants(node)
    _store_once(graph.graph)
    # Programs that take the other outputs by their position keep working.
    graph.graph.output.sort(key=lambda output: output.name == "heat")
    graph.ir_version = IR_VERSION
    graph.producer_name = "keras-dgdn"
    for value in (*graph.graph.input, *graph.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    used = {node.domain for node in graph.graph.node}
    for opset in [opset for opset in graph.opset_import if opset.domain not in used]:
        graph.opset_import.remove(opset)
    return graph
