"""Rewriting a transformer's many small operations in the forms that ONNX Runtime runs as one."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# A pattern is a name, which stands for any one value, or an operation and its inputs' patterns.
Pattern = Any
_SCALE = ("Mul", ("Reciprocal", ("Sqrt", ("Add", "variance", "epsilon"))), "gamma")
# As Keras 3.15 writes it, and as Keras 3.16 does.
_NORMALIZATIONS = (
    ("Add", ("Mul", "x", _SCALE), ("Add", ("Mul", ("Neg", "mean"), _SCALE), "beta")),
    ("Add", ("Mul", ("Sub", "x", "mean"), _SCALE), "beta"),
)
_GELU = ("Mul", ("Mul", "half", "x"), ("Sub", "one", ("Erf", ("Mul", ("Neg", "x"), "root"))))


class _Graph:
    """A graph's nodes and constants, by the names of their values."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.makers = {name: node for node in graph.node for name in node.output}
        self.constants = {each.name: each for each in graph.initializer}
        self.vectors = {v.name for v in graph.input if len(v.type.tensor_type.shape.dim) == 1}

    def matches(self, pattern: Pattern, value: str, found: dict[str, str]) -> bool:
        if isinstance(pattern, str):
            return found.setdefault(pattern, value) == value
        node = self.makers.get(value)
        return (
            node is not None
            and (node.op_type, len(node.input)) == (pattern[0], len(pattern) - 1)
            and all(
                self.matches(*pair, found) for pair in zip(pattern[1:], node.input, strict=True)
            )
        )

    def constant(self, value: str) -> np.ndarray:
        """The value's array, or NaN if it is no constant."""
        known = self.constants.get(value)
        return np.array(math.nan) if known is None else numpy_helper.to_array(known)

    def add(self, name: str, array: Any) -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.array(array), name))
        return name


def _normalization(graph: _Graph, out: str) -> list[onnx.NodeProto]:
    for pattern in _NORMALIZATIONS:
        found: dict[str, str] = {}
        if graph.matches(pattern, out, found):
            break
    else:
        return []
    # This mean is over all axes but the first two, so `gamma` must span only the last one.
    gamma = graph.makers.get(found["gamma"])
    shape = graph.constant(gamma.input[1]) if gamma and gamma.op_type == "Reshape" else ()
    epsilon = graph.constant(found["epsilon"]).ravel()[0]
    if not (
        graph.matches(("GlobalAveragePool", "x"), found["mean"], found)
        and (list(shape)[:-1] == [1, 1] or found["gamma"] in graph.vectors)
        and epsilon > 0
    ):
        return []
    flat, inputs = (
        graph.add(f"{out}/flat", np.array([-1], "int64")),
        [f"{out}/gamma", f"{out}/beta"],
    )
    return [
        helper.make_node("Reshape", [found["gamma"], flat], inputs[:1]),
        helper.make_node("Reshape", [found["beta"], flat], inputs[1:]),
        helper.make_node(
            "LayerNormalization", [found["x"], *inputs], [out], epsilon=float(epsilon)
        ),
    ]


def _gelu(graph: _Graph, out: str) -> list[onnx.NodeProto]:
    found: dict[str, str] = {}
    wanted = {"half": 0.5, "one": 1, "root": 0.5**0.5}
    if not graph.matches(_GELU, out, found) or not all(
        np.allclose(graph.constant(found[name]), value) for name, value in wanted.items()
    ):
        return []
    x, root = found["x"], graph.add(f"{out}/root", np.float32(2**0.5))
    return [
        helper.make_node("Div", [x, root], [f"{out}/0"]),
        helper.make_node("Erf", [f"{out}/0"], [f"{out}/1"]),
        helper.make_node("Add", [f"{out}/1", found["one"]], [f"{out}/2"]),
        helper.make_node("Mul", [x, f"{out}/2"], [f"{out}/3"]),
        helper.make_node("Mul", [f"{out}/3", found["half"]], [out]),
    ]


def prune(graph: onnx.GraphProto) -> None:
    """Drop the nodes and constants that no output needs. The graph must have no loop."""
    needed = {output.name for output in graph.output}
    for i in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[i].output):
            del graph.node[i]
        else:
            needed.update(graph.node[i].input)
    for i in reversed(range(len(graph.initializer))):
        if graph.initializer[i].name not in needed:
            del graph.initializer[i]


def fuse(graph: onnx.GraphProto) -> None:
    """Rewrite Keras's layer normalization and exact GELU. Any other graph stays as it is."""
    known, changed = _Graph(graph), False
    for i in reversed(range(len(graph.node))):
        out = graph.node[i].output[0]
        if new := _normalization(known, out) or _gelu(known, out):
            del graph.node[i]
            changed = True
            for node in reversed(new):
                graph.node.insert(i, node)
    if changed and not any(a.HasField("g") for node in graph.node for a in node.attribute):
        prune(graph)
