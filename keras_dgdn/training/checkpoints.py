"""Storing a run after each epoch, so that it can go on exactly, and keeping its best weights."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.storage import replacing
from keras_dgdn import migrating

KeepBest = bool | Callable[[dict[str, list[float]]], bool]


def _state(model: keras.Model) -> list[keras.Variable]:
    """All that a step depends on, noise included. The schedule sets the learning rate."""
    rate = model.optimizer.learning_rate
    return [*model.variables, *(v for v in model.optimizer.variables if v is not rate)]


def _arrays(stored: Any, name: str, variables: list[keras.Variable]) -> list[np.ndarray]:
    count = sum(key.startswith(name) for key in stored)
    arrays = [stored[f"{name}_{i}"] for i in range(count)]
    return migrating.checkpoint(arrays, [variable.path for variable in variables])


class Checkpoint(keras.callbacks.Callback):
    """Writes `path` after each epoch, and ends the run on the weights that validated best.

    Those have the highest accuracy or, in a captioner, the lowest cost per word. Without
    `keep_best`, the last weights stay. If it is a function, it says from the history whether to go
    back to the best.

    Attributes:
        history: Each epoch's logs, with `step`, over every part of a resumed run.
        seconds: The time spent, likewise.
        best_step: The step whose weights are kept. Of equals, the latest.
    """

    def __init__(self, path: Path, keep_best: KeepBest = True) -> None:
        super().__init__()
        self.keep_best = keep_best
        self.path, self.seconds, self.best_step = path, 0.0, 0
        self.history: dict[str, list[float]] = {}
        self._best: list[np.ndarray] = []

    @property
    def epochs(self) -> int:
        """How many are done."""
        return len(self.history.get("step", ()))

    def restore(self, model: keras.Model) -> None:
        """Put a compiled model in the stored state, if there is one."""
        self.set_model(model)
        if not self.path.exists():
            return
        model.optimizer.build(model.trainable_variables)
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                now = _arrays(stored, "now", _state(model))
                for variable, array in zip(_state(model), now, strict=True):
                    variable.assign(array)
                self._best = _arrays(stored, "best", model.weights)
                self.history, self.seconds, self.best_step = json.loads(str(stored["progress"]))
        except Exception:  # A damaged archive fails in many ways.
            raise InputError(
                f"Expected a checkpoint in {self.path}. Found a damaged file. Delete it to start "
                "the run again."
            ) from None

    def on_train_begin(self, logs: Any = None) -> None:
        self._started = time.monotonic() - self.seconds

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        model = self.model
        step = int(model.optimizer.iterations.numpy())
        for name, value in ({k: float(v) for k, v in logs.items()} | {"step": step}).items():
            self.history.setdefault(name, []).append(value)
        costs = self.history.get("val_caption", [0])
        merits = self.history.get("val_accuracy") or [-cost for cost in costs]
        if merits[-1] >= max(merits) or not self.keep_best:
            self._best, self.best_step = model.get_weights(), step
        self.seconds = time.monotonic() - self._started
        arrays = {f"now_{i}": variable.numpy() for i, variable in enumerate(_state(model))}
        arrays |= {f"best_{i}": weight for i, weight in enumerate(self._best)}
        progress = json.dumps([self.history, self.seconds, self.best_step])
        with replacing(self.path) as draft:
            np.savez(draft, progress=progress, **arrays)

    def on_train_end(self, logs: Any = None) -> None:
        if callable(self.keep_best) and not self.keep_best(self.history):
            self.best_step = int(self.history["step"][-1])
        else:
            self.model.set_weights(self._best)
