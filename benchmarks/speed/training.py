"""A training step beside the floor's, and the input pipeline's share of it."""

import math
import os
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.plain_cnn import SHAPES, plain_twin
from benchmarks.common.timing import hardware, show
from keras_dgdn.training.batches import ArrayBatches, Mixer

ROUNDS, STEPS = 5, 12


class StepTimer(keras.callbacks.Callback):
    """The mean time of a step inside `fit`, callbacks included, once the first few are past."""

    def on_train_begin(self, logs: Any = None) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.ends.append(time.perf_counter())

    def of(self, model: keras.Model, *data: Any, steps: int = 30) -> float:
        """Train `model` for a moment."""
        model.fit(
            *data, epochs=1, steps_per_epoch=steps + 5, shuffle=False, callbacks=[self], verbose=0
        )
        return (self.ends[-1] - self.ends[4]) / steps


def random_problem(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """10,000 images, 100 of them labeled. A step's time does not depend on what they show."""
    rows = np.arange(10_000)
    return np.random.default_rng(0).integers(0, 256, (len(rows), *shape), "uint8"), np.where(
        rows < 100, rows % 10, -1
    )


def pipeline_seconds(x: np.ndarray, y: np.ndarray, recipe: dgdn.Recipe) -> float:
    """The time to make a batch and hand it to TensorFlow as `fit` does, with nothing overlapped."""
    batches = ArrayBatches(
        x,
        lambda rows, step: y[rows],
        Mixer(y >= 0, recipe.batch_size, recipe.labeled_share, 0),
        range(301),
        lambda inputs: inputs,
    )
    stream = iter(batches.for_backend())
    next(stream)
    started = time.perf_counter()
    count = sum(1 for _ in stream)
    return (time.perf_counter() - started) / count


def main() -> None:
    flags.parser(__doc__).parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    print(hardware(), flush=True)
    for name, shape in SHAPES.items():
        x, y = random_problem(shape)
        model = dgdn.LabeledVAE(shape, 10, seed=0)
        model.compile()
        recipe = model.recipe
        # Each image goes through once clean and once distorted, and some again for the bound.
        images = 2 * recipe.batch_size + math.ceil(recipe.batch_size / recipe.bound_every)
        floor = plain_twin(model, normalization=True)
        floor.compile("adamw", "sparse_categorical_crossentropy")
        batch = tf.data.Dataset.from_tensors(
            (np.float32(x[:images] / 255), np.arange(images) % 10)
        ).repeat()
        timer = StepTimer()
        rounds = [
            (
                timer.of(model, x, y, steps=STEPS),
                timer.of(floor, batch, steps=STEPS),
                pipeline_seconds(x, y, recipe),
            )
            for _ in range(ROUNDS)
        ]
        ours, plain, pipeline = zip(*rounds, strict=True)
        show(f"{name} step / plain CNN's on {images} images", ours, plain)
        show(f"{name} input pipeline / step", pipeline, ours)


if __name__ == "__main__":
    main()
