"""A captioner's export beside Keras: the same captions, and the search's speed at batch size 1.

Usage: python -m benchmarks.speed.caption_export MODEL.keras FLICKR8K_FOLDER
"""

import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

import dgdn_runtime
import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.timing import hardware, in_turn, show
from benchmarks.sets import flickr8k
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.session import open_session
from keras_dgdn.tracing.convert import convert

IMAGES, TIMED = 200, 20


def time_search(model: dgdn.CaptioningVAE, inputs: Any, beam: int) -> None:
    """From a backbone's features, if there is one: it would otherwise take most of the time."""
    function = model.answering(draws=0, beam=beam)
    layout = Preprocessing(inputs.shape[1:], full_scale=None if model.backbone else 255)
    graph = convert(lambda image: function(image), layout).SerializeToString()
    session = open_session(graph, "the search", "cpu", None)
    compiled = {"a graph": tf.function(function), "XLA": tf.function(function, jit_compile=True)}

    def over_images(run: Callable[[Any], object]) -> Callable[[], object]:
        rows = itertools.cycle(inputs[:TIMED, None])
        return lambda: run(next(rows))

    runs = [*compiled.values(), lambda row: session.run(None, {"image": row})]
    *slow, fast = in_turn(list(map(over_images, runs)), 5, TIMED)
    for name, times in zip(compiled, slow, strict=True):
        show(f"Beam {beam}, Keras as {name} / ONNX Runtime", times, fast)


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--speed-only", action="store_true")
    args = parser.parse_args()
    print(hardware())
    model = dgdn.load(args.model)
    x = flickr8k.read(args.folder, "test", model.image_shape[0])[0][:IMAGES]
    for beam in (model.recipe.beam, 1):
        time_search(model, model.modelled.inputs(x[:TIMED]), beam)
    if args.speed_only:
        return
    with tempfile.TemporaryDirectory() as folder:
        model.export(path := Path(folder, "model.onnx"))
        served, size = dgdn_runtime.load(path), path.stat().st_size
    same = sum(a.caption == b for a, b in zip(served.predict(x), model.caption(x), strict=True))
    print(f"{same} of {IMAGES} captions are the same. The file has {size / 1e6:.0f} MB.")
    (times,) = in_turn([lambda: served.predict(x[:1])], 3, 5)
    print(f"From pixels to a sentence: {1000 * sorted(times)[1]:.0f} ms")


if __name__ == "__main__":
    main()
