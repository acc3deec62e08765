"""The two parts of an export on a backbone: the backbone, and all that reads its features."""

from collections.abc import Iterable
from typing import Any

import onnx

from dgdn_runtime.session import open_session
from keras_dgdn.features import keys

BACKBONE_INPUT = keys.PREFIX + keys.PIXELS


def floats(name: str) -> onnx.ValueInfoProto:
    """A float32 input or output of any shape."""
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)


def has_parts(model: onnx.ModelProto) -> bool:
    """Whether the graph was joined from the two."""
    return any(keys.FEATURES in node.output for node in model.graph.node)


def _after(model: onnx.ModelProto, value: str) -> int:
    return next(i for i, node in enumerate(model.graph.node) if value in node.output) + 1


def _part(
    model: onnx.ModelProto, nodes: slice, start: str, outputs: Iterable[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    part = onnx.ModelProto(opset_import=model.opset_import, ir_version=model.ir_version)
    part.graph.name, in_front = "part", start == BACKBONE_INPUT
    part.graph.node.extend(model.graph.node[nodes])
    part.graph.initializer.extend(
        each for each in model.graph.initializer if each.name.startswith(keys.PREFIX) == in_front
    )
    part.graph.input.append(floats(start))
    part.graph.output.extend(outputs)
    return part


def front(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The nodes that take the image to `BACKBONE_INPUT`: they resize it and cast it to floats."""
    return model.graph.node[: _after(model, BACKBONE_INPUT)]


def backbone(model: onnx.ModelProto) -> onnx.ModelProto:
    """From `BACKBONE_INPUT` to the features."""
    nodes = slice(_after(model, BACKBONE_INPUT), _after(model, keys.FEATURES))
    return _part(model, nodes, BACKBONE_INPUT, [floats(keys.FEATURES)])


def rest(model: onnx.ModelProto) -> onnx.ModelProto:
    """From the features to the export's outputs."""
    nodes = slice(_after(model, keys.FEATURES), None)
    return _part(model, nodes, keys.FEATURES, model.graph.output)


def open_rest(model: onnx.ModelProto) -> Any:
    """Open a session that runs the `rest` alone."""
    return open_session(rest(model).SerializeToString(), "the export", "cpu", None)
