"""A finished run."""

import os
import shlex
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.terminal import printable
from keras_dgdn.choosing import suggesting
from keras_dgdn.data import npz
from keras_dgdn.data.source import AnyPath, Source, as_path
from keras_dgdn.data.tables import Columns
from keras_dgdn.judging import side_by_side
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.report import choices
from keras_dgdn.runs import tasks
from keras_dgdn.runs.folder import FORMAT_VERSION, RunFolder
from keras_dgdn.using import evaluating, opening, predicting, streaming

OnError = Callable[[InputError], object] | None


class Run:
    """The folder that `train` or `distill` wrote. Its models are opened when first used.

    Args:
        path: The folder.
        backbone: A local copy of the model's backbone, as for `load`.
        model: The Keras model, if the caller has it open already.

    Attributes:
        path: The folder.
        metrics: The content of `metrics.json`.
    """

    def __init__(self, path: AnyPath, *, backbone: Any = None, model: Any = None) -> None:
        self.path: Path = as_path(path, "path")
        self._folder, self._backbone, self._model = RunFolder(self.path), backbone, model
        self.metrics: dict[str, Any] = self._folder.read_metrics()
        if not self.metrics:
            found = "no metrics.json that a run wrote" if self.path.is_dir() else "no folder"
            if self._folder.unfinished_settings():
                found = "an unfinished one, which the call or command that started it resumes"
            raise InputError(f"Expected a finished run in {self.path}. Found {found}.")
        if (version := self.metrics["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"Expected a run of format version {FORMAT_VERSION} or older in {self.path}. Found "
                f"version {version}: upgrade keras-dgdn."
            )

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __str__(self) -> str:
        """The scores, and where the files are."""
        folder, lines = self._folder, tasks.of_metrics(self.metrics).summarize(self.metrics)
        if "thresholds" in self.metrics:
            lines += choices.describe(self.metrics["thresholds"])
        if "distillation" in self.metrics:
            lines += side_by_side.summarize(self.metrics["distillation"])
        lines += [f"Model: {folder.model} and {folder.export}", f"Report: {folder.report}"]
        if self.metrics.get("backbone") and "vocabulary" not in self.metrics:
            table = self.metrics.get("label_table")
            words = [
                str(self.path),
                self.metrics["source"],
                *(["--labels", table] if table else []),
            ]
            words += ["--out", f"{self.path.resolve()}-small"]
            lines.append(
                f"For a far smaller and faster model, run: dgdn distill {shlex.join(words)}"
            )
        return "\n".join(printable(each) for line in lines for each in line.split("\n"))

    @property
    def model(self) -> Any:
        """The Keras model."""
        if self._model is None:
            self._model = opening.open_keras(self._folder.model, self._backbone)
        return self._model

    @cached_property
    def _served(self) -> Predictor:
        return opening.open_predictor(self._folder.export)

    def _for_known_images(self) -> Predictor:
        return opening.open_predictor(self._folder.export, known_images=True)

    def predict(
        self,
        images: Any,
        *,
        heat_maps: AnyPath | None = None,
        sort_into: AnyPath | None = None,
        exclude: Any = None,
        on_error: OnError = None,
    ) -> list[Prediction]:
        """A `dgdn_runtime.Prediction` for each image, from the run's ONNX file.

        Args:
            images: A file, a folder, a file's bytes, or a list of these; an array; or an `.npz`.
            heat_maps: A folder in which to draw each image under its heat. The images must then
                be given by their paths.
            sort_into: Likewise, a folder in which to copy each file to a folder for its answer.
            exclude: Likewise, a pattern or a list of them for files to leave out.
            on_error: Called with the error of each unreadable image, which is then skipped.
                Without it, the first such image raises that error.
        """
        if (heat_maps, sort_into, exclude) != (None,) * 3:
            listed = images if isinstance(images, list | tuple) else [images]
            given = {"heat_maps": heat_maps, "sort_into": sort_into}
            folders = {
                name: as_path(path, name) for name, path in given.items() if path is not None
            }
            paths = [as_path(each, "images") for each in listed]
            return list(
                predicting.predictions(self._served, paths, on_error, exclude=exclude, **folders)
            )
        if isinstance(images, str | os.PathLike):
            images = as_path(images, "images")
            if npz.is_npz(images):
                return list(streaming.predictions(self._served, [images], on_error))
        return list(self._served.stream(images, on_error=on_error))

    def evaluate(
        self,
        images: AnyPath,
        labels: AnyPath | None = None,
        *,
        captions: AnyPath | None = None,
        file_column: str | None = None,
        label_column: str | None = None,
        caption_column: str | None = None,
        multi_label: bool = False,
        exclude: Any = None,
        encoding: str | None = None,
        on_error: OnError = None,
        progress: Watcher = None,
    ) -> dict[str, Any]:
        """Score the run's ONNX file, and return what `dgdn evaluate --json` prints.

        It uses the test split, or else the validation split, or else every image. `on_error` is as
        in `predict`, and the other arguments are those of `train`.
        """
        columns = Columns(file_column, label_column, None, caption_column, encoding, multi_label)
        source = Source(images, labels, captions, columns, exclude)
        with reporting(progress) as reporter:
            served = self._for_known_images()
            return evaluating.evaluate(served, str(self.path), source, reporter, on_error)

    def suggest(
        self,
        images: AnyPath,
        labels: AnyPath | None = None,
        count: int = 100,
        *,
        file_column: str | None = None,
        label_column: str | None = None,
        group_column: str | None = None,
        multi_label: bool = False,
        exclude: Any = None,
        encoding: str | None = None,
        progress: Watcher = None,
    ) -> list[dict[str, str]]:
        """The `count` unlabeled images that are most worth labelling, the most useful first.

        Each is a dict with the image's `file`, as a table of labels would name it, the model's
        `guess`, and `picked`, which is "random" or "model". The other
        arguments are those of `train`.
        """
        columns = Columns(file_column, label_column, group_column, None, encoding, multi_label)
        source = Source(images, labels, None, columns, exclude)
        with reporting(progress) as reporter:
            found = suggesting.with_model(
                self._for_known_images(), str(self.path), source, count, reporter
            )
        return found.rows
