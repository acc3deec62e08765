"""Merging a graph's repeated nodes."""

import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator

from keras_dgdn.tracing.repeats import merge_repeats

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
twice (float[2, 2, 2] x) => (float[2, 2, 2] y, float[2, 2, 2] z) {
    there = Transpose<perm = [1, 2, 0]>(x)
    back = Transpose<perm = [2, 0, 1]>(there)
    further = Transpose<perm = [1, 2, 0]>(there)
    one = LeakyRelu<alpha = 0.1>(x)
    again = LeakyRelu<alpha = 0.1>(back)
    other = LeakyRelu<alpha = 0.5>(x)
    y = Sum(one, again, other, further)
    z = Sum(one, again, other, further)
}
"""


def test_only_true_repeats_go_and_the_results_stay(rng):
    model, feed = onnx.parser.parse_model(GRAPH), {"x": rng.normal(size=(2, 2, 2)).astype("f")}
    expected = ReferenceEvaluator(model).run(None, feed)
    merge_repeats(model.graph)
    names = [node.output[0] for node in model.graph.node]
    assert names == ["there", "further", "one", "other", "y", "z"]
    np.testing.assert_array_equal(ReferenceEvaluator(model).run(None, feed), expected)
