"""Exporting a model on a backbone, whose own graph is ready, so that only the rest is traced."""

from typing import Any

import numpy as np
import onnx

from keras_dgdn.features import keys
from keras_dgdn.features.cache import open_cache
from keras_dgdn.graphs.parts import BACKBONE_INPUT
from keras_dgdn.tracing import convert


def behind_backbone(model: Any, function: Any) -> onnx.ModelProto:
    """The graph of `function`, which also takes the backbone's features in place of images."""
    scale = model.pixel_scale.get()
    cache = open_cache(model.backbone, scale)
    if not cache.converted.works:  # Some networks convert only with their weights as constants.
        return convert.convert(function, scale)
    rest = convert.trace(function, {keys.FEATURES: ((None, model.backbone.size), "float32")})
    whole = cache.converted.graph()
    graph = whole.graph
    onnx.compose.add_prefix_graph(graph, keys.PREFIX, inplace=True)
    del graph.input[:], graph.output[:], graph.value_info[:]
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(scale.dtype))
    shape = ("batch", *scale.image_shape)
    graph.input.append(onnx.helper.make_tensor_value_info("image", kind, shape))
    node = onnx.helper.make_node
    graph.node.insert(0, node("Cast", ["image"], [BACKBONE_INPUT], to=onnx.TensorProto.FLOAT))
    graph.node.append(node("Identity", [keys.PREFIX + keys.FEATURES], [keys.FEATURES]))
    for part in ("node", "initializer", "output"):
        getattr(graph, part).extend(getattr(rest.graph, part))
    convert.tidy(whole)
    whole.metadata_props.add(key=keys.CACHE_PROPERTY, value=f'"{cache.name}"')
    return whole
