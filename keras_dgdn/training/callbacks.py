"""The callbacks that every `fit` runs."""

import math
import time
from typing import Any

import keras

from keras_dgdn.training.length import Length
from keras_dgdn.training.optimizer import OPTIMIZER_NAME

_WARM_UP = 0.03
# Setting a variable waits for the device, so the schedule moves in this many small stairs.
_STAIRS = 300


def learning_rate_factor(progress: float) -> float:
    """A short warm-up, then half a cosine down to zero."""
    return min(1.0, progress / _WARM_UP + 0.01) * 0.5 * (1 + math.cos(math.pi * progress))


class Schedule(keras.callbacks.Callback):
    """Tells the objective how far the run is, sets the recipe's learning rate, and ends the run.

    The learning rate stays a plain variable, so a callback such as `ReduceLROnPlateau` can change
    it: the rest of the schedule is then scaled to match.
    """

    def __init__(self, length: Length, spent: float = 0.0) -> None:
        super().__init__()
        self.length, self.spent = length, spent

    def on_train_begin(self, logs: Any = None) -> None:
        optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        self._scheduled = (
            optimizer.name == OPTIMIZER_NAME and self.model.recipe.schedule == "cosine"
        )
        self._started = time.monotonic() - self.spent
        self._factor, self._stair = 1.0, -1
        self._peak = self._rate = (
            float(self.model.optimizer.learning_rate.numpy()) if self._scheduled else 0
        )

    def _progress(self, step: float) -> float:
        if self.length.seconds is None:
            return step / self.length.steps
        return (time.monotonic() - self._started) / self.length.seconds

    def _scale_learning_rate(self, factor: float) -> None:
        if self._scheduled:
            optimizer = self.model.optimizer
            if (rate := float(optimizer.learning_rate.numpy())) != self._rate:
                self._peak = rate / self._factor
            optimizer.learning_rate = self._peak * factor
            self._factor, self._rate = factor, float(optimizer.learning_rate.numpy())

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._first_step = epoch * self.length.steps_per_epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        stair = min(int(self._progress(self._first_step + batch + 0.5) * _STAIRS), _STAIRS - 1)
        if stair != self._stair:
            self._stair, progress = stair, (stair + 0.5) / _STAIRS
            self.model.objective.progress.assign(progress)
            self._scale_learning_rate(learning_rate_factor(progress))

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._progress(self._first_step + batch + 1) >= 1:
            self.model.stop_training = True

    def restore(self) -> None:
        """Put the learning rate back at its peak, for the next run."""
        if hasattr(self, "_factor"):
            self._scale_learning_rate(1.0)


class StopOnNaN(keras.callbacks.Callback):
    """Raises `FloatingPointError` when the loss is no longer a number."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            raise FloatingPointError(
                f"Training stopped: the loss turned {float(logs['loss'])} at step {batch + 1} of "
                f"epoch {self._epoch + 1}. Try a lower learning rate. A dataset's batch with NaN "
                "pixels or a label out of range does this too."
            )
