"""A finished run."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.terminal import printable
from keras_dgdn import kinds
from keras_dgdn.choosing import suggesting
from keras_dgdn.data.source import AnyPath, Source, as_path
from keras_dgdn.judging import side_by_side
from keras_dgdn.judging.promises import Promises
from keras_dgdn.options import GROUPED_TABLE, TABLE, TARGETS, Options, takes
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.report import choices, commands
from keras_dgdn.runs import revising
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.using import evaluating, on_a_cluster, opening, predicting

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE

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

    def __init__(
        self, path: AnyPath, *, backbone: Any = None, model: "ImageVAE | None" = None
    ) -> None:
        self.path: Path = as_path(path, "path")
        self._folder, self._backbone, self._model = RunFolder(self.path), backbone, model
        self._folder.complete_revision()
        self.metrics: dict[str, Any] = self._folder.todays_metrics()
        if not self.metrics:
            found = "no metrics.json that a run wrote" if self.path.is_dir() else "no folder"
            if self._folder.unfinished_settings():
                found = "an unfinished one, which the call or command that started it resumes"
            raise InputError(f"Expected a finished run in {self.path}. Found {found}.")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __str__(self) -> str:
        """The scores, and where the files are."""
        folder, lines = (
            self._folder,
            kinds.KINDS[self.metrics["kind"]].presenter.summarize(self.metrics),
        )
        if "thresholds" in self.metrics:
            lines += choices.describe(self.metrics["thresholds"])
        if "distillation" in self.metrics:
            lines += side_by_side.summarize(self.metrics["distillation"])
        lines += [f"Model: {folder.model} and {folder.export}", f"Report: {folder.report}"]
        if self.metrics.get("backbone") and self.metrics["kind"] in ("classes", "tags", "normal"):
            words = [str(self.path), *self.metrics["sources"]]
            words += [
                word for table in self.metrics["label_tables"] for word in ("--labels", table)
            ]
            words += ["--out", f"{self.path.resolve()}-small"]
            command = commands.command_line(["dgdn", "distill", *words])
            lines.append(f"For a far smaller and faster model, run: {command}")
        return "\n".join(printable(each) for line in lines for each in line.split("\n"))

    @property
    def model(self) -> "ImageVAE":
        """The Keras model."""
        if self._model is None:
            self._model = opening.open_keras(self._folder.model, self._backbone, any_kind=True)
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
        masks: AnyPath | None = None,
        exclude: Any = None,
        cluster: str | None = None,
        on_error: OnError = None,
    ) -> list[Prediction]:
        """A `dgdn_runtime.Prediction` for each image, from the run's ONNX file.

        Args:
            images: A file, a folder, a file's bytes, or a list of these; an array; or an `.npz`.
            heat_maps: A folder in which to draw each image under its heat. The images must then
                be given by their paths.
            sort_into: Likewise, a folder in which to copy each file to a folder for its answer.
            masks: Likewise, a new folder in which a model of outlines writes each image's mask, and
                a table of counts and areas.
            exclude: Likewise, a pattern or a list of them for files to leave out.
            cluster: The address of a Dask cluster, whose workers then share the work.
            on_error: Called with the error of each unreadable image, which is then skipped.
                Without it, the first such image raises that error.
        """
        with on_a_cluster.shared(self._served, cluster) as served:
            return list(
                predicting.of_any(
                    served,
                    images,
                    on_error,
                    exclude,
                    heat_maps=heat_maps,
                    sort_into=sort_into,
                    masks=masks,
                )
            )

    def set_thresholds(
        self,
        recall: Any = None,
        max_error: Any = None,
        false_alarms: Any = None,
        *,
        clear: bool = False,
    ) -> None:
        """Give the run new thresholds, in its model, its ONNX file, its metrics and its report.

        This is `dgdn thresholds`. A promise that is not named stays, and so does the recall of
        another class. If one cannot be kept, nothing changes. The images are not needed.

        Args:
            recall: The share of a class to find, as `{"defect": 0.95}`.
            max_error: The error that the answers which are called `sure` must keep to.
            false_alarms: The share of images like the training set that may be flagged as novel.
            clear: Whether to first drop the promises that the run has.
        """
        promises = Promises.check(recall, max_error, false_alarms)
        revising.revise(self._folder, promises, clear, self._backbone)
        self.metrics, self._model = self._folder.todays_metrics(), None
        vars(self).pop("_served", None)

    @takes(*TABLE, *TARGETS)
    def evaluate(
        self,
        images: AnyPath,
        labels: AnyPath | None = None,
        *,
        on_error: OnError = None,
        progress: Watcher = None,
        options: Options,
    ) -> dict[str, Any]:
        """Score the run's ONNX file, and return what `dgdn evaluate --json` prints.

        It uses the test split, or else the validation split, or else every image. Images that the
        model learned from are left out, and `left_out` then says how many.

        Args:
            images: A folder, or an `.npz` file.
            labels: A table of files and labels. Without one, each folder is a class.
            on_error: Called with the error of each unreadable image, as in `predict`.
            progress: A function to call with each report of progress, or False for silence.
        """
        with reporting(progress) as reporter:
            served, source = self._for_known_images(), Source.of(images, labels, options)
            listed = self._folder.listed_in(source.path)
            return evaluating.evaluate(served, str(self.path), source, reporter, on_error, listed)

    @takes(*GROUPED_TABLE)
    def suggest(
        self,
        images: AnyPath,
        labels: AnyPath | None = None,
        count: int = 100,
        *,
        progress: Watcher = None,
        options: Options,
    ) -> list[dict[str, str]]:
        """Give the `count` unlabeled images that are most worth labelling, the most useful first.

        Each is a dict with the image's `file`, as a table of labels would name it, the model's
        `guess`, and `picked`, which is "random" or "model".

        Args:
            images: A folder, or an `.npz` file.
            labels: A table of the labels so far.
            count: How many images to suggest.
            progress: A function to call with each report of progress, or False for silence.
        """
        with reporting(progress) as reporter:
            served, source = self._for_known_images(), Source.of(images, labels, options)
            return suggesting.with_model(served, str(self.path), source, count, reporter).rows
