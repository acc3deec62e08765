"""Training a model so that a stopped run can go on, with reports of its progress."""

import dataclasses
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_dgdn.models.image_model import ImageModel
from keras_dgdn.progress.reports import Progress, Reporter
from keras_dgdn.training.checkpoints import Checkpoint, KeepBest

_STEPS_BETWEEN_REPORTS = 10


class _Reporting(keras.callbacks.Callback):
    """Reports the share done, the time left and the last held-out score."""

    def __init__(self, reporter: Reporter, phase: str) -> None:
        super().__init__()
        self._reporter, self._last = reporter, Progress(phase)
        self._start: tuple[float, float] | None = None

    def _send(self, **changes: Any) -> None:
        done, now = float(self.model.objective.progress.numpy()), time.monotonic()
        # The clock starts after the first step, which also compiles the model.
        self._start = self._start or (done, now)
        gained, spent = done - self._start[0], now - self._start[1]
        left = spent * (1 - done) / gained if gained > 0 else None
        done = 1.0 if self.model.stop_training else done
        self._reporter.send(
            dataclasses.replace(self._last, done=done, seconds_left=left, **changes)
        )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if batch % _STEPS_BETWEEN_REPORTS == 0:
            self._send(milestone=False)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        accuracy, cost = logs.get("val_accuracy"), logs.get("val_caption")
        self._last = Progress(
            self._last.phase,
            error=None if accuracy is None else 1 - accuracy,
            perplexity=None if cost is None else math.exp(min(cost, 50)),
        )
        self._send(terms={name: float(value) for name, value in logs.items()})


def first_step_path(checkpoint: Path) -> Path:
    """Say where a model that trains in two steps keeps the checkpoint of its first."""
    return checkpoint.with_stem(f"{checkpoint.stem}-images")


def fit(
    model: ImageModel,
    x: Any,
    y: Any = None,
    *,
    checkpoint: Path,
    reporter: Reporter | None = None,
    phase: str = "Training",
    before: Sequence[keras.callbacks.Callback] = (),
    after: Sequence[keras.callbacks.Callback] = (),
    steps: int | None = None,
    minutes: float | None = None,
    validation_data: Any = None,
    keep_best: KeepBest = True,
) -> Checkpoint:
    """Train to the end, from the file `checkpoint` if it exists, and keep the best weights.

    The callbacks `before` and `after` run on either side of the one that writes the checkpoint.
    Without `keep_best`, the last weights stay.
    The other arguments are those of `model.fit`. The result has the run's history.
    """
    told = reporter or Reporter()

    def first_step(first: ImageModel) -> None:
        nonlocal minutes
        minutes = minutes and minutes / 2
        where: dict[str, Any] = {"checkpoint": first_step_path(checkpoint), "reporter": told}
        fit(first, x, phase=f"{phase} (images alone)", steps=steps, minutes=minutes, **where)

    model.prepare(x, y, told.track)
    model.pretrain(first_step)
    model.compile()
    kept = Checkpoint(checkpoint, keep_best)
    kept.restore(model)
    if kept.epochs:
        told.say(f"Resuming after step {kept.history['step'][-1]:,}.")
    model.fit(
        x,
        y,
        steps=steps,
        minutes=minutes,
        validation_data=validation_data,
        initial_epoch=kept.epochs,
        callbacks=[*before, kept, *after, _Reporting(told, phase)],
        verbose=0,
    )
    return kept


def record(model: ImageModel, done: Checkpoint) -> dict[str, Any]:
    """Give the keys of `metrics.json` that describe the training which `fit` has done."""
    return {
        "architecture": model.architecture,
        "steps": done.history["step"][-1],
        "kept_step": done.best_step,
        "seconds": round(done.seconds, 1),
        "history": done.history,
    }
