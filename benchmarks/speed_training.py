"""A training step beside the floor's, and the input pipeline's share of it."""

import math
import time

import numpy as np
import tensorflow as tf
from plain_cnn import SHAPES, plain_twin
from ratios import show
from steps import StepTimer, random_problem

import keras_dgdn as dgdn
from keras_dgdn.training.batches import ArrayBatches, Mixer

ROUNDS, STEPS = 5, 12


def pipeline_seconds(x: np.ndarray, y: np.ndarray, recipe: dgdn.Recipe) -> float:
    """The time to make a batch and hand it to TensorFlow as `fit` does, with nothing overlapped."""
    batches = ArrayBatches(
        x,
        lambda rows, step: y[rows],
        Mixer(y >= 0, recipe.batch_size, recipe.labeled_share, 0),
        range(301),
    )
    stream = iter(batches.for_backend())
    next(stream)
    started = time.perf_counter()
    count = sum(1 for _ in stream)
    return (time.perf_counter() - started) / count


def measure() -> None:
    """Print the ratios for both image shapes."""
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
