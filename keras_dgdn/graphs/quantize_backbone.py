"""Quantizing a transformer backbone, whose values vary too much for scales that are fixed."""

import math
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from keras_dgdn.features import keys
from keras_dgdn.graphs import parts


def is_transformer(model: onnx.ModelProto) -> bool:
    """Whether the export has a backbone, most of whose weights are in matrices."""
    sizes = {True: 0, False: 0}
    for each in model.graph.initializer if parts.has_parts(model) else ():
        if each.name.startswith(keys.PREFIX):
            sizes[len(each.dims) == 2] += math.prod(each.dims)
    return sizes[True] > sizes[False]


def quantized(backbone: onnx.ModelProto) -> onnx.ModelProto:
    """Give a backbone's graph with its products in 8 bits."""
    # A constant on the left resizes the image, which 8 bits would blur.
    weights = {each.name for each in backbone.graph.initializer if min(each.dims, default=0) > 1}
    chosen = [node.name for node in backbone.graph.node if weights & set(node.input[1:2])]
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_dynamic(
            backbone,
            target := Path(folder, "int8.onnx"),
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=chosen,
            per_channel=True,
            # Weights of 7 bits cannot overflow on processors without VNNI.
            reduce_range=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        return onnx.load(target)


def _for_each_image(body: onnx.GraphProto) -> onnx.NodeProto:
    """A node that runs the backbone on one image at a time."""
    body.initializer.append(numpy_helper.from_array(np.array([0], "int64"), axis := "first_axis"))
    for node in body.node:
        node.output[:] = ["all_rows" if name == keys.FEATURES else name for name in node.output]
    body.node.insert(0, helper.make_node("Unsqueeze", ["one_image", axis], [parts.BACKBONE_INPUT]))
    body.node.append(helper.make_node("Squeeze", ["all_rows", axis], ["one_row"]))
    del body.input[:], body.output[:], body.value_info[:]
    body.input.append(parts.floats("one_image"))
    body.output.append(parts.floats("one_row"))
    return helper.make_node("Scan", ["images"], [keys.FEATURES], body=body, num_scan_inputs=1)


def to_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """The export, with the backbone's products in 8 bits. What reads the features stays as it is.

    A scale follows from all the values that a product is given. So each image goes through alone,
    and its answer does not depend on the others in its batch.
    """
    whole = parts.rest(model)
    whole.producer_name, whole.graph.name = model.producer_name, model.graph.name
    whole.metadata_props.extend(model.metadata_props)
    whole.graph.input[0].CopyFrom(model.graph.input[0])
    whole.graph.node.insert(0, _for_each_image(quantized(parts.backbone(model)).graph))
    for node in reversed(front := parts.front(model)):
        whole.graph.node.insert(0, node)
    whole.graph.node[len(front) - 1].output[0] = "images"
    return whole
