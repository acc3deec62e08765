"""Tracing a model's prediction and converting it to an ONNX graph."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx

from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.tracing.graph_ops import IR_VERSION, OPSET
from keras_dgdn.tracing.repeats import merge_repeats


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


def _einsum(graph: Any, node: Any, name: str, _: Any) -> Any:
    """Write attention's products of matrices as such. The converter's way takes 20 nodes."""
    (left, *others), out = (
        side.split(",") for side in node.attr["equation"].s.decode().split("->")
    )
    del node.attr["N"]
    right, result = "".join(others), out[0]
    batch = [axis for axis in result if axis in left and axis in right]
    rows, columns = ([a for a in side if a in result and a not in batch] for side in (left, right))
    inner = [axis for axis in left if axis not in result]
    simple = len(rows) == len(columns) == len(inner) == len(others) == 1 and "." not in left + right
    if not (simple and sorted(right) == sorted(batch + inner + columns)):
        return node
    factors = [
        graph.make_node("Transpose", [value], {"perm": [*map(side.index, axes)]}).output[0]
        for value, side, axes in zip(
            node.input, (left, right), (batch + rows + inner, batch + inner + columns), strict=True
        )
    ]
    node.type = "Transpose"
    del node.attr["equation"]
    node.set_attr("perm", [*map((batch + rows + columns).index, result)])
    graph.replace_inputs(node, graph.make_node("MatMul", factors).output)
    return node


def tidy(model: onnx.ModelProto) -> None:
    """State who wrote the graph, and ask no more of a runtime than the graph needs."""
    model.ir_version = IR_VERSION
    model.producer_name = "keras-dgdn"
    used = {node.domain for node in model.graph.node}
    for opset in [opset for opset in model.opset_import if opset.domain not in used]:
        model.opset_import.remove(opset)


def trace(
    function: Callable[..., dict[str, Any]], inputs: Mapping[str, tuple[Any, str]]
) -> onnx.ModelProto:
    """The graph of `function`. `inputs` has each argument's name, shape and type."""
    import tensorflow as tf
    import tf2onnx

    signature = [tf.TensorSpec(shape, kind, name) for name, (shape, kind) in inputs.items()]
    traced = tf.function(function, input_signature=signature, autograph=False)
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    handlers: dict[str, Any] = {"Erfc": (_erfc, []), "Einsum": (_einsum, [])}
    graph, _ = tf2onnx.convert.from_function(traced, signature, OPSET, custom_op_handlers=handlers)
    for node in graph.graph.node:
        if node.op_type == "Loop":
            _stop_carrying_constants(node)
    merge_repeats(graph.graph)
    _store_once(graph.graph)
    # Programs that take the other outputs by their position keep working.
    graph.graph.output.sort(key=lambda output: output.name == "heat")
    for value in (graph.graph.input[0], *graph.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    tidy(graph)
    return graph


def convert(function: Callable[[Any], dict[str, Any]], pixels: Preprocessing) -> onnx.ModelProto:
    """The graph of `function`, whose input is named `image` and has a free batch size."""
    return trace(function, {"image": ((None, *pixels.image_shape), pixels.dtype)})
