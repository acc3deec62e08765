"""The front of every export, which takes an image of any height and width to the model's.

It repeats the arithmetic by which `dgdn_runtime` stretches a file, which is Pillow's. Each of two
passes resizes one side, with a triangle of weights that widens as the image shrinks. For 8-bit
pixels the weights have 22 bits and each pass rounds. Doubles hold those sums exactly, so the pixels
are equal. ONNX's own `Resize` skips pixels as it shrinks, in the opset that exports use.
"""

from string import Template

import numpy as np
import onnx

from dgdn_runtime import counted
from dgdn_runtime.preprocessing import Preprocessing

INPUT, FITTED = "image", "fitted_image"
# A pass makes a band of new columns at a time, so that only a strip of the image is ever doubles.
_LEAST_BANDS, _WIDEST_BAND = 16, 8

# In this text, @ stands for a prefix that keeps its names apart from those of the model.
# The types 2, 7, 9 and 11 are uint8, int64, bool and double. A cast to integers rounds down.
_FRONT = """
front ($kind[batch, height, width, $channels] $input) => ($fitted_type $fitted) {
    @size = Shape <start = 1, end = 3> ($input)
    @wanted = Constant <value_ints = [$height, $width]> ()
    @excess = Sub (@size, @wanted)
    @gap = ReduceL1 <keepdims = 0> (@excess)
    @differs = Cast <to = 9> (@gap)
    $fitted = If (@differs) <
        then_branch = stretch () => ($fitted_type @stretched) { $stretch },
        else_branch = keep () => ($fitted_type @kept) { @kept = Identity ($input) }
    >
}
"""
_STRETCH = """
    @0 = Constant <value_ints = [0]> ()
    @1 = Constant <value_ints = [1]> ()
    @2 = Constant <value_ints = [2]> ()
    @3 = Constant <value_ints = [3]> ()

    # The order of the passes, as in `dgdn_runtime.decoding`.
    @extra_rows = Gather (@excess, @0)
    @extra_columns = Gather (@excess, @1)
    @twice = Mul (@extra_columns, @2)
    @bar = Max (@twice, @0)
    @tall = Greater (@extra_rows, @bar)
    @width_first = Constant <value_ints = [$width, $height]> ()
    @sides = Where (@tall, @wanted, @width_first)

    @planes = If (@tall) <
        then_branch = turn () => ($planes @a) { @a = Transpose <perm = [0, 3, 2, 1]> ($input) },
        else_branch = split () => ($planes @b) { @b = Transpose <perm = [0, 3, 1, 2]> ($input) }
    >
    @passes = Squeeze (@2)
    @done = Loop (@passes, "", @planes) <body = one_pass (
        int64 @turn, bool @going, $planes @source) => (bool @on, $planes @target) {
        @on = Identity (@going)
        $one_pass
    }>
    @stretched = If (@tall) <
        then_branch = back () => ($planes @c) { @c = Transpose <perm = [0, 3, 2, 1]> (@done) },
        else_branch = join () => ($planes @d) { @d = Transpose <perm = [0, 2, 3, 1]> (@done) }
    >
"""
# From (batch, channels, rows, columns) to (batch, channels, new columns, rows).
_PASS = """
    @zero = Constant <value = double {0}> ()
    @half = Constant <value = double {0.5}> ()
    @one = Constant <value = double {1}> ()
    @columns = Shape <start = 3> (@source)
    @side = Gather (@sides, @turn)
    @old = Cast <to = 11> (@columns)
    @new = Cast <to = 11> (@side)
    @scale = Div (@old, @new)
    @reach = Max (@scale, @one)

    # The middle of each new column, as (bands, 1, band). The last band may repeat the last column.
    @band = Constant <value = int64 {$band}> ()
    @negative = Neg (@side)
    @padding = Mod (@negative, @band)
    @padded = Add (@side, @padding)
    @count = Cast <to = 11> (@padded)
    @numbers = Range (@zero, @count, @one)
    @last = Sub (@new, @one)
    @clipped = Min (@numbers, @last)
    @halves = Add (@clipped, @half)
    @row_of_middles = Mul (@halves, @scale)
    @bands = Constant <value_ints = [-1, 1, $band]> ()
    @middles = Reshape (@row_of_middles, @bands)

    # Each band reads `span` old columns from its `start`.
    @real_band = Cast <to = 11> (@band)
    @reaches = Add (@real_band, @one)
    @covered = Mul (@reach, @reaches)
    @whole_covered = Cast <to = 7> (@covered)
    @enough = Add (@whole_covered, @2)
    @span = Min (@enough, @columns)
    @first = Slice (@middles, @0, @1, @2)
    @left = Sub (@first, @reach)
    @inside = Max (@left, @zero)
    @earliest = Cast <to = 7> (@inside)
    @latest = Sub (@columns, @span)
    @start = Min (@earliest, @latest)

    # The weights, as (bands, span, band).
    @length = Squeeze (@span)
    @origin = Squeeze (@0)
    @step = Squeeze (@1)
    @steps = Range (@origin, @length, @step)
    @column_of_steps = Unsqueeze (@steps, @1)
    @read = Add (@start, @column_of_steps)
    @edges = Cast <to = 11> (@read)
    @places = Add (@edges, @half)
    @offsets = Sub (@places, @middles)
    @distances = Abs (@offsets)
    @nearness = Sub (@reach, @distances)
    @triangle = Max (@nearness, @zero)
    @total = ReduceSum (@triangle, @1)
    @shares = Div (@triangle, @total)
    $weights

    @pieces = Scan (@start, @weights) <num_scan_inputs = 2, body = band (
        int64[1, 1] @own_start, double[?, ?] @own_weights) => ($planes @piece) {
        @from = Reshape (@own_start, @1)
        @to = Add (@from, @span)
        @strip = Slice (@source, @from, @to, @3)
        @doubles = Cast <to = 11> (@strip)
        @sums = MatMul (@doubles, @own_weights)
        $piece
    }>
    @ordered = Transpose <perm = [1, 2, 0, 4, 3]> (@pieces)
    @rows = Shape <start = 2, end = 3> (@source)
    @front = Constant <value_ints = [0, 0, -1]> ()
    @joined_shape = Concat <axis = 0> (@front, @rows)
    @joined = Reshape (@ordered, @joined_shape)
    @end = Unsqueeze (@side, @0)
    @target = Slice (@joined, @0, @end, @2)
"""
_EIGHT_BITS = {
    "kind": "uint8",
    "weights": """
        @unit = Constant <value = double {4194304}> ()
        @scaled = Mul (@shares, @unit)
        @raised = Add (@scaled, @half)
        @whole = Cast <to = 7> (@raised)
        @rounded = Cast <to = 11> (@whole)
        @weights = Div (@rounded, @unit)""",
    "piece": """
        @raised_sums = Add (@sums, @half)
        @white = Constant <value = double {255}> ()
        @pixels = Min (@raised_sums, @white)
        @piece = Cast <to = 2> (@pixels)""",
}
_FLOATS = {
    "kind": "float",
    "weights": "@weights = Identity (@shares)",
    "piece": "@piece = Cast <to = 1> (@sums)",
}


def _blacken_outside(graph: onnx.GraphProto, scale: Preprocessing) -> None:
    """Add the nodes that do what `Preprocessing.masked` does."""
    next(node for node in graph.node if FITTED in node.output).output[0] = "fit_unmasked"
    inside = counted.inside(scale.region, scale.image_shape[:2])[..., None]
    values = {"fit_region": inside, "fit_black": np.asarray(scale.bounds[0]).astype(scale.dtype)}
    for name, value in values.items():
        stored = onnx.numpy_helper.from_array(value)
        graph.node.append(onnx.helper.make_node("Constant", [], [name], value=stored))
    inputs = ["fit_region", "fit_unmasked", "fit_black"]
    graph.node.append(onnx.helper.make_node("Where", inputs, [FITTED]))


def front(scale: Preprocessing) -> onnx.GraphProto:
    """The nodes from `INPUT`, of any height and width, to `FITTED`, of the model's shape."""
    height, width, channels = scale.image_shape
    rounding = _EIGHT_BITS if scale.dtype == "uint8" else _FLOATS
    words = rounding | {
        "input": INPUT,
        "fitted": FITTED,
        "fitted_type": f"{rounding['kind']}[batch, {height}, {width}, {channels}]",
        "planes": f"{rounding['kind']}[?, ?, ?, ?]",
        "height": height,
        "width": width,
        "channels": channels,
        "band": np.clip(min(height, width) // _LEAST_BANDS, 1, _WIDEST_BAND),
    }
    text = _FRONT.replace("$stretch", _STRETCH).replace("$one_pass", _PASS)
    graph = onnx.parser.parse_graph(Template(text).substitute(words).replace("@", "fit_"))
    if scale.region:
        _blacken_outside(graph, scale)
    return graph
