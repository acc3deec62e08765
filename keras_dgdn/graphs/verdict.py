"""The end of an export, which applies the thresholds, so that any runtime gives the same answers.

These nodes say in ONNX what `dgdn_runtime.rule` and `dgdn_runtime.usual` say in NumPy.
"""

from collections.abc import Container
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from dgdn_runtime import usual
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.rule import Rule
from keras_dgdn.graphs.any_size import FITTED

PREFIX = "verdict/"


class _Nodes:
    """Collects nodes. An input that is not a name becomes a constant."""

    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="verdict")

    def __call__(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        names = [
            each if isinstance(each, str) else self("Constant", value=numpy_helper.from_array(each))
            for each in inputs
        ]
        name = f"{PREFIX}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operation, names, [name], name, **attributes))
        return name

    def give(self, name: str, value: str, kind: int, *sides: int) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name], PREFIX + name))
        self.graph.output.append(helper.make_tensor_value_info(name, kind, ["batch", *sides]))


def _one_class(node: _Nodes, rule: Rule) -> str:
    """Give the label, and return its confidence."""
    weights = np.array(rule.weights or 1, "float32")
    label = node("ArgMax", node("Mul", "probabilities", weights), axis=1, keepdims=0)
    for number, threshold, _ in reversed(rule.catches):
        own = node("Gather", "probabilities", np.array(number, "int64"), axis=1)
        caught = node("GreaterOrEqual", own, np.array(threshold, "float32"))
        label = node("Where", caught, np.array(number, "int64"), label)
    node.give("label", label, TensorProto.INT64)
    axis = np.array([1], "int64")
    column = node("GatherElements", "probabilities", node("Unsqueeze", label, axis), axis=1)
    return node("Squeeze", column, axis)


def _several_classes(node: _Nodes, rule: Rule, classes: int) -> str:
    """Give the most likely class and all that apply, and return the confidence in all of them."""
    node.give("label", node("ArgMax", "probabilities", axis=1, keepdims=0), TensorProto.INT64)
    least = np.full(classes, 0.5, "float32")
    for number, threshold, _ in rule.catches:
        least[number] = min(0.5, threshold)
    applies = node("GreaterOrEqual", "probabilities", least)
    node.give("labels", applies, TensorProto.BOOL, classes)
    against = node("Sub", np.array(1, "float32"), "probabilities")
    each = node("Where", applies, "probabilities", against)
    return node("ReduceProd", each, axes=[1], keepdims=0)


def _strange(node: _Nodes) -> str:
    """Whether an image is novel, or has pixels that are no numbers and so has no score."""
    return node("Or", "novel", node("IsNaN", "novelty"))


def _usual(node: _Nodes, limits: usual.UsualPixels, scale: Preprocessing) -> str:
    """Whether each measure of an image's pixels lies within its limits."""
    (height, width, channels), (black, white) = scale.image_shape, map(np.float32, scale.bounds)
    # With a row's channels side by side, each operation works on long pieces.
    rows = node("Reshape", FITTED, np.array([0, height, width * channels], "int64"))
    start, span = (np.resize(each, width * channels) for each in (black, white - black))
    rows = node("Div", node("Sub", node("Cast", rows, to=TensorProto.FLOAT), start), span)

    def part(top: int, left: int, bottom: int, right: int) -> str:
        ends = [[top, left * channels], [bottom, right * channels], [1, 2]]
        return node("Slice", rows, *np.array(ends, "int64"))

    def mean(values: str) -> str:
        return node("ReduceMean", node("Flatten", values), axes=[1])

    found = [mean(rows)]
    for down, right in usual.distances(scale.image_shape):
        gaps = node(
            "Sub", part(down, right, height, width), part(0, 0, height - down, width - right)
        )
        squares = node("Add", mean(node("Mul", gaps, gaps)), np.array(usual.FLOOR, "float32"))
        found.append(node("Log", squares))
    measures = node("MatMul", node("Concat", *found, axis=1), usual.MIXING)
    low, high = np.array([limits.low, limits.high], "float32")
    within = node("And", node("GreaterOrEqual", measures, low), node("LessOrEqual", measures, high))
    every = node("ReduceMin", node("Cast", within, to=TensorProto.FLOAT), axes=[1], keepdims=0)
    return node("Cast", every, to=TensorProto.BOOL)


def verdict(about: Metadata, outputs: Container[str]) -> onnx.GraphProto:
    """The nodes that give `label` and then `sure`, for a graph that has these `outputs` already.

    With several labels an image, `label` is the most likely class, and `labels` says which apply.
    A model of what is normal has the label 1 for a novel image and 0 for any other. Any other
    model without classes has no verdict, and its graph is empty.
    """
    node, rule, classes = _Nodes(), about.rule or Rule(), len(about.class_names)
    if not classes:
        if "novel" in outputs and not about.vocabulary:
            strange = _strange(node)
            node.give("label", node("Cast", strange, to=TensorProto.INT64), TensorProto.INT64)
            node.give("sure", node("Not", strange), TensorProto.BOOL)
        return node.graph
    several = about.multi_label
    confidence = _several_classes(node, rule, classes) if several else _one_class(node, rule)
    # Where nothing could tell a sure answer from another, none is sure.
    novel = np.zeros(1, bool) if "novel" in outputs or about.usual_pixels else None
    tells = about.rule and rule.sure(np.ones((1, classes), "float32"), novel) is not None
    least = np.array(rule.sure_from if tells else np.inf, "float32")
    sure = node("GreaterOrEqual", confidence, least)
    if "novel" in outputs:
        sure = node("And", sure, node("Not", _strange(node)))
    if about.usual_pixels:
        sure = node("And", sure, _usual(node, about.usual_pixels, about.preprocessing))
    node.give("sure", sure, TensorProto.BOOL)
    return node.graph
