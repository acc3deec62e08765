"""The operations of `numpy_ops`, which here compute nothing and write ONNX nodes instead."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

OPSET = 17
# The oldest IR version that holds this opset, so that older runtimes open the file.
IR_VERSION = 8


def _blank(shape: Sequence[int]) -> np.ndarray:
    """An array of this shape that takes no memory, on which NumPy can work out another shape."""
    return np.broadcast_to(np.float32(0), shape)


class Symbol:
    """A value in a graph. Its `shape` is the one that it has for a batch of one image."""

    __array_ufunc__ = None  # NumPy then leaves `array * symbol` to this class.

    def __init__(self, ops: "GraphOps", name: str, shape: Sequence[int], kind: str) -> None:
        self.ops, self.name, self.shape, self.kind = ops, name, tuple(shape), kind

    def __getitem__(self, index: Any) -> "Symbol":
        """Take slices without a step, and whole numbers, of the first few axes."""
        found = self
        for axis, part in reversed(list(enumerate(np.index_exp[index]))):
            shape = _blank(found.shape)[(slice(None),) * axis + (part,)].shape
            if isinstance(part, int):
                found = self.ops.node("Gather", [found, np.int64(part)], shape, axis=axis)
            elif part != slice(None):
                ends = (*part.indices(found.shape[axis])[:2], axis)
                found = self.ops.node("Slice", [found, *np.array(ends, "int64")[:, None]], shape)
        return found

    def _with(self, other: Any, operation: str, swapped: bool = False) -> "Symbol":
        return self.ops.elementwise(operation, *((other, self) if swapped else (self, other)))

    __add__ = __radd__ = functools.partialmethod(_with, operation="Add")
    __mul__ = __rmul__ = functools.partialmethod(_with, operation="Mul")
    __sub__ = functools.partialmethod(_with, operation="Sub")
    __rsub__ = functools.partialmethod(_with, operation="Sub", swapped=True)
    __truediv__ = functools.partialmethod(_with, operation="Div")
    __gt__ = functools.partialmethod(_with, operation="Greater")
    __ge__ = functools.partialmethod(_with, operation="GreaterOrEqual")


class GraphOps:
    """Collects nodes, whose names start with `prefix`. An array among their inputs is stored."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix, self._nodes = prefix, list[onnx.NodeProto]()
        self._inputs: list[Symbol] = []
        self._constants: dict[int, tuple[str, Any]] = {}

    def input(self, name: str, shape: Sequence[int], kind: str = "float32") -> Symbol:
        """Declare an input that has this shape for each image of a batch."""
        self._inputs.append(Symbol(self, name, (1, *shape), kind))
        return self._inputs[-1]

    def _name(self, value: Any) -> str:
        if isinstance(value, Symbol):
            return value.name
        name = f"{self._prefix}constant_{len(self._constants)}"
        return self._constants.setdefault(id(value), (name, value))[0]

    def node(
        self, operation: str, inputs: Sequence[Any], shape: Sequence[int], **attributes: Any
    ) -> Symbol:
        """Add a node whose first output has this shape."""
        name = f"{self._prefix}{operation}_{len(self._nodes)}"
        outputs = [name, f"{name}_places"] if operation == "TopK" else [name]
        names = list(map(self._name, inputs))
        self._nodes.append(helper.make_node(operation, names, outputs, name, **attributes))
        return Symbol(self, name, shape, "bool" if "Greater" in operation else "float32")

    def elementwise(self, operation: str, *inputs: Any) -> Symbol:
        """Add a node that works on each element, and broadcasts its inputs."""
        shapes = (getattr(each, "shape", ()) for each in inputs)
        return self.node(operation, inputs, np.broadcast_shapes(*shapes))

    def _reduce(self, operation: str, x: Symbol, axis: Any, keepdims: bool = False) -> Symbol:
        axes = np.array(axis, "int64", ndmin=1) % len(x.shape)
        sides = enumerate(x.shape)
        shape = [1 if i in axes else side for i, side in sides if keepdims or i not in axes]
        if operation == "ReduceSum":
            return self.node(operation, [x, axes], shape, keepdims=keepdims)
        return self.node(operation, [x], shape, axes=axes.tolist(), keepdims=keepdims)

    log = functools.partialmethod(elementwise, "Log")
    sqrt = functools.partialmethod(elementwise, "Sqrt")
    sigmoid = functools.partialmethod(elementwise, "Sigmoid")
    maximum = functools.partialmethod(elementwise, "Max")
    clip = functools.partialmethod(elementwise, "Clip")
    where = functools.partialmethod(elementwise, "Where")
    max = functools.partialmethod(_reduce, "ReduceMax")
    min = functools.partialmethod(_reduce, "ReduceMin")
    mean = functools.partialmethod(_reduce, "ReduceMean")
    sum = functools.partialmethod(_reduce, "ReduceSum")

    def square(self, x: Symbol) -> Symbol:
        return x * x

    def argmax(self, x: Symbol, axis: int) -> Symbol:
        shape = np.delete(x.shape, axis).tolist()
        return self.node("ArgMax", [x], shape, axis=axis, keepdims=0)

    def take(self, x: np.ndarray, numbers: Symbol, axis: int) -> Symbol:
        shape = (*x.shape[:axis], *numbers.shape, *x.shape[axis + 1 :])
        return self.node("Gather", [x, numbers], shape, axis=axis)

    def cast(self, x: Symbol, dtype: str) -> Symbol:
        return self.node("Cast", [x], x.shape, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: Symbol, shape: Sequence[int]) -> Symbol:
        found = _blank(x.shape).reshape(shape).shape
        return self.node("Reshape", [x, np.array(shape, "int64")], found)

    def transpose(self, x: Any, axes: Sequence[int]) -> Any:
        if not isinstance(x, Symbol):
            return np.transpose(x, axes)
        return self.node("Transpose", [x], [x.shape[axis] for axis in axes], perm=axes)

    def concatenate(self, parts: Sequence[Symbol], axis: int) -> Symbol:
        shape = list(parts[0].shape)
        shape[axis] = int(np.sum([part.shape[axis] for part in parts]))
        return self.node("Concat", parts, shape, axis=axis)

    def matmul(self, left: Any, right: Any) -> Symbol:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        return self.node("MatMul", [left, right], (*batch, left.shape[-2], right.shape[-1]))

    def softmax(self, x: Symbol, axis: int = -1) -> Symbol:
        return self.node("Softmax", [x], x.shape, axis=axis)

    def top_k(self, x: Symbol, k: int) -> tuple[Symbol]:
        return (self.node("TopK", [x, np.array([k], "int64")], (*x.shape[:-1], k)),)

    def gelu(self, x: Symbol, approximate: bool) -> Symbol:
        """ONNX Runtime runs just this order of nodes as one."""
        return x * (self.elementwise("Erf", x / math.sqrt(2)) + 1.0) * 0.5

    def layer_normalization(self, x: Symbol, gamma: Any, beta: Any, epsilon: float) -> Symbol:
        return self.node("LayerNormalization", [x, gamma, beta], x.shape, epsilon=epsilon)

    def model(self, outputs: Mapping[str, Symbol]) -> onnx.ModelProto:
        """Make the graph that gives these outputs. It has only the nodes that they need."""

        def described(name: str, value: Symbol) -> onnx.ValueInfoProto:
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(value.kind))
            return helper.make_tensor_value_info(name, kind, ["batch", *value.shape[1:]])

        model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="keras-dgdn")
        model.opset_import.add(domain="", version=OPSET)
        graph, needed, kept = model.graph, {value.name for value in outputs.values()}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                kept.append(node)
        graph.name = "keras-dgdn"
        graph.node.extend(reversed(kept))
        renamed = {value.name: name for name, value in outputs.items()}
        for names in (each for node in graph.node for each in (node.input, node.output)):
            names[:] = [renamed.get(name, name) for name in names]
        graph.input.extend(described(each.name, each) for each in self._inputs)
        graph.output.extend(described(*each) for each in outputs.items())
        for name, value in self._constants.values():
            if name in needed:
                whole = getattr(value, "dtype", None) == np.int64
                array = np.asarray(value, "int64" if whole else "float32")
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                stored = graph.initializer.add(name=name, dims=array.shape, data_type=kind)
                stored.raw_data = array.tobytes()  # `from_array` would copy each weight twice more.
        return model
