"""Joining a backbone's graph to the graph that reads its features."""

import numpy as np
import onnx

from keras_dgdn.features import keys
from keras_dgdn.features.cache import FeatureCache
from keras_dgdn.graphs.parts import BACKBONE_INPUT


def behind_backbone(cache: FeatureCache, rest: onnx.ModelProto) -> onnx.ModelProto:
    """Give the graph from `image` to the outputs of `rest`, whose input is `keys.FEATURES`."""
    whole, scale = cache.engine.graph(), cache.scale
    graph = whole.graph
    del graph.input[:], graph.output[:], graph.value_info[:]
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(scale.dtype))
    shape = ("batch", *scale.image_shape)
    graph.input.append(onnx.helper.make_tensor_value_info("image", kind, shape))
    cast = onnx.helper.make_node("Cast", ["image"], [BACKBONE_INPUT], to=onnx.TensorProto.FLOAT)
    graph.node.insert(0, cast)
    for part in ("node", "initializer", "output"):
        getattr(graph, part).extend(getattr(rest.graph, part))
    whole.metadata_props.add(key=keys.CACHE_PROPERTY, value=f'"{cache.name}"')
    return whole
