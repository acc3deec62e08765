"""Timing a training step."""

import time
from typing import Any

import keras
import numpy as np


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
