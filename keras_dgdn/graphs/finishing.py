"""What every export gains around its network: any size of image, a verdict, and its metadata."""

from collections.abc import Iterator

import numpy as np
import onnx

from dgdn_runtime.metadata import Metadata
from keras_dgdn.graphs import any_size, verdict

_NOVELTY_THRESHOLD = "novelty_threshold"


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """The graph's nodes, and those inside its loops and branches."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _all_nodes(attribute.g)


def _take_out_readers(graph: onnx.GraphProto, value: str) -> list[onnx.NodeProto]:
    """Remove the nodes that depend on `value`, and give them in their order."""
    values, places = {value}, []
    for place, node in enumerate(graph.node):
        if values.intersection(node.input):
            values.update(node.output)
            places.append(place)
    return [graph.node.pop(place) for place in reversed(places)][::-1]


def _add_verdict(model: onnx.ModelProto, about: Metadata) -> None:
    graph = model.graph
    made = verdict.verdict(about, [output.name for output in graph.output])
    heat = _take_out_readers(graph, "label")
    graph.node.extend([*made.node, *heat])
    graph.output.extend(made.output)
    graph.output.sort(key=lambda output: output.name == "heat")  # The manual says that it is last.
    graph.name = about.graph_name
    properties = {each.key: each.value for each in model.metadata_props}
    onnx.helper.set_model_props(model, properties | about.to_properties())


def finish(core: onnx.ModelProto, about: Metadata) -> onnx.ModelProto:
    """Make a network's graph an export, in place, and return it. No weight is copied.

    Args:
        core: A graph of opset 17 whose input `image` has the model's own shape. A classifier's may
            also read `label`, the class after the thresholds, so that its heat map follows them.
        about: What the file says about itself. Other properties of `core` are kept.
    """
    graph, front = core.graph, any_size.front(about.preprocessing)
    for node in _all_nodes(graph):
        node.input[:] = [any_size.FITTED if name == any_size.INPUT else name for name in node.input]
    for node in reversed(front.node):
        graph.node.insert(0, node)
    del graph.input[:]
    graph.input.extend(front.input)
    graph.value_info.extend(front.output)
    _add_verdict(core, about)
    return core


def drop_heat(graph: onnx.GraphProto) -> None:
    """Remove the heat map, in place. ONNX Runtime computes every output, asked for or not."""
    outputs = [each for each in graph.output if each.name != "heat"]
    del graph.output[len(outputs) :]  # It comes last.
    needed = {each.name for each in outputs}
    for place, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[place]
        else:
            needed |= {n for each in _all_nodes(onnx.GraphProto(node=[node])) for n in each.input}
    for place, weight in reversed(list(enumerate(graph.initializer))):
        if weight.name not in needed:
            del graph.initializer[place]


def _flag_novelty_above(graph: onnx.GraphProto, threshold: float) -> None:
    place = next(i for i, node in enumerate(graph.node) if "novel" in node.output)
    unused = set(graph.node.pop(place).input)
    unused -= {name for node in _all_nodes(graph) for name in node.input}
    for i in reversed(range(len(graph.initializer))):
        if graph.initializer[i].name in unused:  # ONNX Runtime would warn of it.
            del graph.initializer[i]
    value = onnx.numpy_helper.from_array(np.array(threshold, "float32"), _NOVELTY_THRESHOLD)
    graph.initializer.append(value)
    graph.node.append(onnx.helper.make_node("Greater", ["novelty", value.name], ["novel"]))


def replace_thresholds(
    model: onnx.ModelProto, about: Metadata, novel_above: float | None = None
) -> onnx.ModelProto:
    """Give a finished export, in floats or in int8, the thresholds of `about.rule`, in place.

    The heat map follows them only in a graph that reads `label`, as one in closed form does.

    Args:
        model: What `finish` gave, or a file of it that was loaded or quantized since.
        about: The file's metadata, with the new rule.
        novel_above: The score above which an image is `novel`, if that is to change too.
    """
    graph = model.graph
    old = [i for i, node in enumerate(graph.node) if node.name.startswith(verdict.PREFIX)]
    values = {name for i in old for name in graph.node[i].output}
    for i in reversed(old):
        del graph.node[i]
    for described in (graph.output, graph.value_info):
        for i in reversed([i for i, each in enumerate(described) if each.name in values]):
            del described[i]
    if novel_above is not None:
        _flag_novelty_above(graph, novel_above)
    _add_verdict(model, about)
    return model
