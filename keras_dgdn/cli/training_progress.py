"""A run's progress: a bar, and a line with every term after each epoch."""

from typing import Any

import keras
from rich import progress

from keras_dgdn.cli import console


class TrainingProgress(keras.callbacks.Callback):
    """Use it as a context manager, so that the bar goes away however the run ends."""

    def __init__(self) -> None:
        super().__init__()
        self._bar = console.progress_bar(
            progress.TaskProgressColumn(), progress.TimeRemainingColumn()
        )
        self._task = self._bar.add_task("Training", total=1.0)

    def __enter__(self) -> "TrainingProgress":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def _done(self) -> float:
        return float(self.model.objective.progress.numpy())

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if batch % 10 == 0:
            self._bar.update(self._task, completed=self._done())

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        shown = {k: v for k, v in logs.items() if not k.startswith("val_") or k == "val_accuracy"}
        console.say(f"{self._done():4.0%}  " + "  ".join(f"{k} {v:.4g}" for k, v in shown.items()))
