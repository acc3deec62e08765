"""Computing nothing twice. The converter merges equal nodes too, but now and then misses some."""

import onnx


def _undone(node: onnx.NodeProto, makers: dict[str, onnx.NodeProto]) -> str | None:
    """The value that this node gives back, if it only undoes a transposition."""
    earlier = makers.get(node.input[0]) if node.op_type == "Transpose" else None
    if earlier is None or earlier.op_type != "Transpose":
        return None
    first, second = (onnx.helper.get_node_attr_value(each, "perm") for each in (earlier, node))
    return earlier.input[0] if [first[axis] for axis in second] == sorted(first) else None


def merge_repeats(graph: onnx.GraphProto) -> None:
    """Remove each node whose result an earlier one has. A graph with loops stays as it is."""
    if any(each.HasField("g") for node in graph.node for each in node.attribute):
        return
    outputs = {each.name for each in graph.output}
    makers: dict[str, onnx.NodeProto] = {}
    results: dict[tuple, str] = {}
    same: dict[str, str] = {}
    for node in graph.node:
        node.input[:] = [same.get(name, name) for name in node.input]
        if len(node.output) == 1 and (name := node.output[0]) not in outputs:
            settings = sorted(each.SerializeToString() for each in node.attribute)
            key, makers[name] = (node.op_type, *node.input, *settings), node
            same[name] = _undone(node, makers) or results.setdefault(key, name)
    needed = set(outputs)
    for place in reversed(range(len(graph.node))):
        if needed & set(graph.node[place].output):
            needed.update(graph.node[place].input)
        else:
            del graph.node[place]
