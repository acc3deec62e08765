"""Fine-tuning the last blocks of DINOv2 on a user's labels."""

import json
import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from sklearn.linear_model import LogisticRegression

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.session import open_session
from keras_dgdn.checks import check_whole
from keras_dgdn.data.images import MAX_CLASSES, UNLABELED, ImageSet, sample
from keras_dgdn.data.source import AnyPath, as_path
from keras_dgdn.features import engines, hub, keys, sources
from keras_dgdn.features.dinov2 import Dinov2
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.tracing.graph_ops import GraphOps
from keras_dgdn.training.labels import check_labels

# The frozen blocks' output is held in memory, at 400 kB for each image.
_MOST_IMAGES, _BATCH, _RATE = 4000, 16, 1e-4


class _LastBlocks(keras.layers.Layer):
    """From the tokens that enter the block `first`, to the class token beside the mean patch."""

    def __init__(self, network: Dinov2, first: int) -> None:
        super().__init__(dtype="float32")
        self.network, self.first, self.tuned = network, first, {}
        for name, array in network.weights_from(first).items():
            self.tuned[name] = self.add_weight(array.shape, "zeros", name=name)
            self.tuned[name].assign(array)

    def call(self, tokens: Tensor) -> Tensor:
        tokens = self.network.with_weights(self.tuned).go_on(ops, tokens, self.first)
        return ops.concatenate([tokens[:, 0], ops.mean(tokens[:, 1:], axis=1)], axis=1)


def _labeled(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray, Preprocessing]:
    """The labeled images, their classes counted from 0, and their scale."""
    images, labels = (x.train.x, x.train.labels) if isinstance(x, ImageSet) else (np.asarray(x), y)
    labels = check_labels(labels, len(images), MAX_CLASSES)
    rows = sample(np.flatnonzero(labels != UNLABELED), _MOST_IMAGES)
    classes, numbers = np.unique(labels[rows], return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"Expected labels of two classes or more. Found {len(classes)}.")
    images = images[rows].reshape(len(rows), *images.shape[1:3], -1)
    scale = x.preprocessing if isinstance(x, ImageSet) else Preprocessing.fit(images)
    return scale.check(images), numbers, scale


def _entering(backbone: PatchBackbone, block: int, images: Any, scale: Preprocessing) -> np.ndarray:
    """The tokens that the frozen blocks give for these images."""
    graph = GraphOps()
    given = graph.input(keys.PIXELS, scale.image_shape)
    pixels = backbone.pixels(graph, given, backbone.input_shape[:2], scale.bounds)
    model = graph.model({"tokens": backbone.network.outputs(graph, pixels, [block - 1])[0]})
    return engines.in_session(open_session(model.SerializeToString(), "DINOv2", "cpu", 1), images)


def _trained(last: _LastBlocks, tokens: np.ndarray, y: np.ndarray, steps: int, seed: int) -> None:
    """The head is solved first, since a random one would only spoil the features."""
    summaries = keras.Sequential([last]).predict(tokens, _BATCH, verbose=0)
    solved = LogisticRegression(C=0.01, max_iter=1000).fit(summaries, y)
    kernel, bias = solved.coef_, solved.intercept_
    if len(kernel) == 1:
        kernel, bias = np.vstack([-kernel, kernel]) / 2, np.append(-bias, bias) / 2
    head = keras.layers.Dense(len(bias), dtype="float32")
    model = keras.Sequential([keras.Input(tokens.shape[1:]), last, head])
    head.set_weights([kernel.T, bias])
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps, warmup_target=_RATE, warmup_steps=steps // 10 + 1
    )
    model.compile(keras.optimizers.Adam(rate), keras.losses.SparseCategoricalCrossentropy(True))
    for rows in np.random.default_rng(seed).integers(0, len(y), (steps, _BATCH)):
        model.train_on_batch(tokens[rows], y[rows])


def fine_tune(
    x: Any,
    y: Any = None,
    *,
    out: AnyPath,
    backbone: AnyPath = sources.USUAL,
    blocks: int = 2,
    steps: int = 200,
    seed: int = 0,
) -> Path:
    """Train DINOv2's last blocks on some labels, and write it to a folder that `backbone=` takes.

    The new backbone remembers these images, and no model on it scores them. Keep other labels back
    for estimates and thresholds.

    Args:
        x: Raw pixels, or what `read_images` returned. At most 4,000 labeled images are used.
        y: For pixels, each image's class number, or -1 for no label.
        out: The folder to write, which must be new.
        backbone: The DINOv2 to start from.
        blocks: How many of its last blocks to train.
        steps: How many batches of 16 images to train on.
        seed: Fixes the order of the images.
    """
    if (folder := as_path(out, "out")).exists():
        raise InputError(f"Expected `out` to be a new folder. Found that {folder} exists.")
    images, numbers, scale = _labeled(x, y)
    whole = PatchBackbone(backbone, scale.image_shape)
    if not isinstance(network := whole.network, Dinov2) or scale.image_shape[2] not in (1, 3):
        raise InputError(
            "Expected a DINOv2, and grey or colour images. Tune any other network in Keras, and "
            "pass it as `backbone`."
        )
    first = network.depth - check_whole(blocks, "blocks", 1, network.depth - 1)
    last, steps = _LastBlocks(network, first), check_whole(steps, "steps", 1)
    _trained(last, _entering(whole, first, images, scale), numbers, steps, seed)
    tuned = network.with_weights({name: each.numpy() for name, each in last.tuned.items()})
    factors, offsets = map(np.array, whole.normalization)
    stated = {"image_mean": (-offsets / factors).tolist(), "image_std": (1 / factors).tolist()}
    (draft := folder.with_name(f".{folder.name}.draft")).mkdir(parents=True, exist_ok=True)
    try:
        tuned.save(draft, keys.digests(images))
        (draft / hub.PREPROCESSOR).write_text(json.dumps(stated))
        return draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
