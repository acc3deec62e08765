"""Networks in the notation of the paper's supplement, and which one suits an image's shape."""

import math
import re
from typing import TYPE_CHECKING, NamedTuple

from dgdn_runtime import InputError

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE

Shape = tuple[int, int, int]

# By the longest side that each network serves.
_PAPER = {
    28: "30@8/3, 80@6",  # MNIST
    64: "48@5/2, 128@5/2, 128@5",  # CIFAR-10 and CIFAR-100
    192: "48@7/4, 84@5/2, 84@5",  # Caltech 101
    math.inf: "96@5/4, 256@5/2, 512@5/2, 1024@5/2, 512@5",  # ImageNet
}
# The supplement gives only the filters of its Flickr8k network. The rest follows ImageNet's.
_PAPER_CAPTIONS = "48@5/4, 84@5/2, 128@5/2, 192@5/2, 128@5"
# Images up to this side get networks of their own, which know where in the image each thing is.
TINY_SIDE = 40
_STAGE = re.compile(r"([1-9]\d*)@([1-9]\d*)(s?)(?:/([1-9]\d*)|/(mean))?")


class Stage(NamedTuple):
    """One convolution and its pooling, with the shapes that they have for one image size."""

    kernel: tuple[int, int]
    padding: str
    pool: int
    input_shape: Shape
    map_shape: Shape
    output_shape: Shape
    averaged: bool = (
        False  # Whether the code reads the mean of this stage's map, and not each place.
    )


def choose(networks: str, image_shape: Shape) -> str:
    """The network of the table `networks` for images of this shape."""
    side = max(image_shape[:2])
    if networks == "paper":
        return next(network for limit, network in _PAPER.items() if side <= limit)
    if side <= TINY_SIDE and image_shape[2] == 1:
        return f"16@5/2, 32@3, 64@3/2, 128@{max(4, math.ceil(side / 4) - 3)}"
    if side <= TINY_SIDE:
        return "32@5/2, 64@3/2, 128@3/2, 128@3"
    stages, filters = ["16@5/4" if side > 80 else "16@5/2"], 32
    side = math.ceil((side - 4) / (4 if side > 80 else 2))
    while side > 5:
        stages.append(f"{filters}@3s/2")
        side, filters = math.ceil(side / 2), min(2 * filters, 128)
    return ", ".join([*stages, "128@5"])


def for_labels(networks: str, image_shape: Shape) -> str:
    """A classifier's network. Its code reads the mean of the top map, unless the image is tiny.

    What it learns in one place then holds in every other, as textures and scattered objects need.
    """
    usual = choose(networks, image_shape)
    if networks == "paper" or max(image_shape[:2]) <= TINY_SIDE:
        return usual
    return usual.removesuffix("128@5") + "128@3s/mean"


def general(image_shape: Shape) -> str:
    """The network of students and of `photos`. Its encoder's weights fit images of any size."""
    side = max(image_shape[:2])
    first = "16@5s" + ("/4" if side > 80 else "/2" if side > TINY_SIDE else "")
    return f"{first}, 32@3s/2, 64@3s/2, 96@3s, 128@3s, 128@1/mean"


def is_general(model: "ImageVAE") -> bool:
    """Whether this is a model of images alone whose weights fit images of any shape."""
    return not (model.head or model.backbone) and model.architecture == general(model.image_shape)


def for_captions(networks: str, image_shape: Shape) -> str:
    """A captioner's network. The default's top map keeps a few places, for attention to read."""
    side = max(image_shape[:2])
    if networks == "paper":
        return _PAPER_CAPTIONS
    stages, filters = ["24@5/4" if side > 80 else "24@5/2"], 48
    side = math.ceil((side - 4) / (4 if side > 80 else 2))
    while side > 4:
        stages.append(f"{filters}@3s/2")
        side, filters = math.ceil(side / 2), min(2 * filters, 192)
    return ", ".join([*stages, "192@1"])


def for_features(map_shape: Shape) -> str:
    """The network over a backbone's map, whose places have seen their surroundings already."""
    return "384@1/2, 256@1" if max(map_shape[:2]) > 1 else "384@1, 256@1"


def widen(architecture: str, factor: int) -> str:
    """The same network with `factor` times the filters."""
    return re.sub(r"\d+(?=@)", lambda filters: str(factor * int(filters[0])), architecture)


def parse(architecture: str, image_shape: Shape) -> list[Stage]:
    """Read "filters@size/pool, ...". An "s" after the size pads the convolution.

    With "/mean" after the last stage, the code reads the mean of that stage's map.
    A kernel larger than its map shrinks to the map, so every network fits every image.
    """
    stages, shape = [], image_shape
    for text in str(architecture).split(","):
        match = _STAGE.fullmatch("".join(text.split()))
        if not match:
            raise InputError(
                "Expected `architecture` to list stages as filters@size or filters@size/pool, "
                f"such as '30@8/3, 80@6'. Found: {text.strip()!r} in {architecture!r}"
            )
        filters, size, pool = int(match[1]), int(match[2]), int(match[4] or 1)
        if match[3]:
            kernel, rows, columns = (size, size), shape[0], shape[1]
        else:
            kernel = (min(size, shape[0]), min(size, shape[1]))
            rows, columns = shape[0] - kernel[0] + 1, shape[1] - kernel[1] + 1
        output = (math.ceil(rows / pool), math.ceil(columns / pool), filters)
        padding = "same" if match[3] else "valid"
        maps = (rows, columns, filters)
        stages.append(Stage(kernel, padding, pool, shape, maps, output, bool(match[5])))
        shape = output
    if any(stage.averaged for stage in stages[:-1]):
        raise InputError(f"Expected /mean only after the last stage. Found: {architecture!r}")
    if stages[-1].pool > 1:
        raise InputError(
            f"Expected the last stage, which gives the code, not to pool. Found: {architecture!r}"
        )
    return stages
