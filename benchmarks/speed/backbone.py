"""The default backbone's time for an image, beside PyTorch's, and three ways to shorten it.

Usage: python -m benchmarks.speed.backbone

It needs `pip install torch transformers`. Everything runs on one thread.
"""

import functools
from typing import Any

import numpy as np
import onnx

from benchmarks.common import flags
from benchmarks.common.timing import hardware, in_turn, show
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.session import open_session
from keras_dgdn.features import keys
from keras_dgdn.features.engines import Written
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.graphs import quantize_backbone

_IMAGES = 4


def graph_of(side: int, blocks: int) -> onnx.ModelProto:
    """Give the features' graph for images of this side, from so many of the network's blocks."""
    backbone: Any = PatchBackbone(flags.BACKBONE, shape := (side, side, 3))
    backbone.network.depth = blocks
    return Written(backbone, Preprocessing(shape)).graph()


def main() -> None:
    flags.parser(__doc__).parse_args()
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    theirs = AutoModel.from_pretrained(flags.BACKBONE.removeprefix("hf://")).eval()
    ways = {"The default": (graph_of(224, 12), 224), "Nine blocks": (graph_of(224, 9), 224)}
    ways["168 pixels"] = graph_of(168, 12), 168
    ways["In int8"] = quantize_backbone.quantized(graph_of(224, 12)), 224
    runs = [functools.partial(theirs, torch.rand(_IMAGES, 3, 224, 224))]
    for name, (graph, side) in ways.items():
        session = open_session(graph.SerializeToString(), name, "cpu", 1)
        x = np.random.default_rng(0).uniform(0, 255, (_IMAGES, side, side, 3)).astype("float32")
        runs.append(functools.partial(session.run, None, {keys.PREFIX + keys.PIXELS: x}))
    floor, *times = in_turn(runs, 5, 1)
    print(hardware(), f"with {_IMAGES} images a call")
    for name, own in zip(ways, times, strict=True):
        show(f"{name} / PyTorch", own, floor)


if __name__ == "__main__":
    main()
