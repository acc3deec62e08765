"""A whole run that trains a small model to answer as another does."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import dgdn_runtime
from dgdn_runtime import InputError, presets
from dgdn_runtime.manifest import KERAS
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.data.images import UNLABELED, ImageSet, Split, sample
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.data.tables import Columns
from keras_dgdn.judging import normal_scores, side_by_side
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learners import memory, student_data
from keras_dgdn.models import architectures
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs import migrating, records, tasks, teachers
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.request import Request
from keras_dgdn.runs.run import Run
from keras_dgdn.training.recipes import LARGER_IMAGES, Recipe
from keras_dgdn.using import opening

# The two are compared on at most this many images.
_COMPARED = 2000


def distill(
    teacher: Any,
    images: AnyPath,
    labels: AnyPath | None = None,
    *,
    out: AnyPath,
    seed: int = 0,
    steps: int | None = None,
    minutes: float | None = None,
    size: int | None = None,
    start_from: AnyPath | None = None,
    backbone: Any = None,
    file_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    multi_label: bool = False,
    exclude: Any = None,
    encoding: str | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    progress: Watcher = None,
) -> Run:
    """Train a small, fast model to answer as `teacher` does, and write it as a run in `out`.

    This is `dgdn distill`. The run's report and `metrics["distillation"]` set the two models side
    by side, and say whether the student is good enough. The same call resumes a stopped run. The
    arguments that are not listed here are those of `train`.

    Args:
        teacher: A classifier or a model of normal images: a `Run` or its folder, a model, a
            `.keras` or `.onnx` file, or a preset.
        images: A folder, or an `.npz` file. The more images the better, and they need no labels.
        labels: A table of files and labels. A label corrects the teacher's answer in training,
            and scores both models where its image is held out.
        size: The longer side of the student's images. By default, 128 for each 224 pixels of the
            teacher's, and never more than the teacher's own.
        start_from: The network that the student starts from. By default the preset "photos", and
            with "none", random weights.
        backbone: A local copy of the teacher's backbone, as for `load`.

    Raises:
        ValueError: If the input cannot be used. The message says why.
    """
    columns = Columns(file_column, label_column, group_column, None, encoding, multi_label)
    source = Source(images, labels, None, columns, exclude)
    request = Request(
        source=source, seed=seed, steps=steps, minutes=minutes, size=size, start_from=start_from
    )
    folder = RunFolder.for_run(out, source.path)
    with reporting(progress, verbose) as reporter, tempfile.TemporaryDirectory() as scratch:
        opened = teachers.open_teacher(teacher, backbone, Path(scratch))
        if opened.run and opened.run.model.exists() and opened.run.is_at(folder.path):
            raise InputError(f"Expected a new folder for the student. Found the teacher's, {out}.")
        stopped = {} if overwrite else folder.unfinished_settings()
        request = migrating.continued(request, stopped)
        with folder.claimed(overwrite), folder.explaining_stops(reporter.say):
            return Run(folder.path, model=_Job(request, opened, folder, reporter).run(overwrite))


def _require_room(shape: Shape) -> None:
    recipe = Recipe.default(**LARGER_IMAGES)
    memory.require_room(shape, architectures.general(shape), recipe, backbone=False)


def _open_start(given: AnyPath | None) -> Any:
    opening.start_keras()
    if given == "none":
        return None
    start = opening.open_keras(given or presets.bundled("photos").file(KERAS))
    if not architectures.is_general(start):
        raise InputError(
            "Expected --start-from to be `photos`, `none`, or a model without classes that has the "
            f"network of `photos`. Found: {given}."
        )
    return start


class _Job:
    """The phases of one distillation, in their order."""

    def __init__(
        self, request: Request, teacher: teachers.Teacher, folder: RunFolder, reporter: Reporter
    ) -> None:
        self.request, self.teacher, self.folder, self.reporter = request, teacher, folder, reporter
        self.about = teacher.predictor.metadata
        self.catalogue = request.source.for_model(self.about).catalogue()
        self.task = tasks.of_model(self.about)
        # A normal model has trained on all the good images, and the threshold needs some.
        learned = teacher.run if self.about.class_names else None
        trained_on = learned.trained_labels() if learned else ()
        self.data = student_data.read(
            self.catalogue, request, self.about, trained_on, reporter.track, _require_room
        )
        reporter.tell(self.catalogue)

    def _for_teacher(self, split: Split) -> Any:
        if self.catalogue.archive:
            return split.x
        teacher = self.teacher.predictor
        return split.x.from_store(teachers.Reread(self.catalogue, teacher), teacher.image_shape)

    def _truth(self, split: Split) -> np.ndarray:
        """The verdict that each image's label calls for, or -1."""
        if self.about.class_names:
            return split.labels
        try:
            normal = normal_scores.normal_class(self.about.normal_class, self.data.class_names)
        except InputError:
            normal = None
        known = (split.y != UNLABELED) & (normal is not None)
        return np.where(known, split.y != normal, UNLABELED)

    def _validation(self, split: Split, lesson: Any, said: Any) -> Any:
        """The held-out images and their targets. Only normal ones may set a threshold."""
        if self.about.class_names:
            return split.x[:], lesson.rows(said, split.labels)
        truth = self._truth(split)
        # Unlabeled images may have flaws that the teacher does not flag, so they come second.
        if (normal := truth == 0).sum() < side_by_side.LEAST_IMAGES:
            normal = np.where(truth == UNLABELED, said.verdicts, truth) == 0
        rows = np.flatnonzero(normal)
        return (split.x[rows], lesson.rows(said, split.y)[rows]) if len(rows) else None

    def _compare(self, served: Any, held_out: Any) -> dict[str, Any]:
        from keras_dgdn.distilling.answers import ask

        name, split = "validation", self.data.validation
        if (test := self.data.test) and (not split or len(test.y) >= side_by_side.LEAST_IMAGES):
            name, split = "test", test.subset(sample(np.arange(len(test.y)), _COMPARED))
            images = self._for_teacher(split)
            held_out = ask(self.teacher.predictor, images, (1, 1), self.reporter.track)
        found: dict[str, Any] = {"images": 0, "teacher": {}, "student": {}, "good_enough": None}
        if split:
            found = side_by_side.compare(held_out, ask(served, split.x, (1, 1)), self._truth(split))
        costs = teachers.costs(self.teacher.export, self.folder.export)
        for role, cost in zip(("teacher", "student"), costs, strict=True):
            found[role] |= cost
        return found | {"name": self.teacher.name, "split": name}

    def _train(self, student: Any, steps: int | None) -> tuple[Any, Any]:
        """The run's checkpoint, and the teacher's answers for the held-out images."""
        from keras_dgdn.distilling import answers, students
        from keras_dgdn.learners.fitting import fit

        teacher, data, track = self.teacher.predictor, self.data, self.reporter.track
        grid, images = student.encoder.layout[-1].output_shape[:2], self._for_teacher(data.train)
        said, habits = answers.remembered(self.folder.answers, teacher, images, grid, track)
        pupil, held_out, validation = students.pupil(student, said, habits), None, None
        if data.validation:
            held_out = answers.ask(teacher, self._for_teacher(data.validation), grid, track)
            validation = self._validation(data.validation, pupil.lesson, held_out)
        done = fit(
            pupil,
            data.train.x,
            pupil.lesson.rows(said, data.train.labels),
            checkpoint=self.folder.checkpoint,
            reporter=self.reporter,
            steps=steps,
            minutes=self.request.minutes,
            validation_data=validation,
            keep_best=False,
        )
        return done, held_out

    def _labeled(self) -> ImageSet:
        """The data as a task scores it, which takes held-out labels."""
        split = self.data.validation
        return dataclasses.replace(
            self.data, validation=split if split and len(split.labeled()) else None
        )

    def run(self, overwrite: bool) -> Any:
        """Write the run's folder, going on from an unfinished run there, and return the student."""
        request, data, folder, reporter = self.request, self.data, self.folder, self.reporter
        if data.validation:
            rows = sample(np.arange(len(data.validation.y)), _COMPARED)
            self.data = data = dataclasses.replace(data, validation=data.validation.subset(rows))
        start = _open_start(request.start_from)
        from keras_dgdn.distilling import students

        usual = None if request.minutes else students.steps(len(data.train.y))
        settings: dict[str, Any] = {"steps": request.steps or usual, "minutes": request.minutes}
        settings |= {"seed": request.seed, "size": data.image_shape}
        settings["start"] = str(request.start_from or "photos")
        settings |= records.fingerprint(self.catalogue) | {"teacher": self.teacher.identity()}
        if folder.begin(settings, overwrite):
            reporter.say(f"Resuming the unfinished run in {folder.path}.")
        reporter.log_to(folder.log)
        metrics, shape = records.counts(self.catalogue, data), "×".join(map(str, data.image_shape))
        reporter.say(f"Teaching a small model on {metrics['images']:,} images of {shape}.")
        student = students.build(self.about, data.preprocessing, start, request.seed)
        done, held_out = self._train(student, request.steps or usual)
        reporter.say("Exporting, comparing with the teacher and writing the report.")
        self.task.decide(student, self._labeled(), Promises())
        folder.save_model(student)
        student.export(folder.export, novelty=self.task.exports_novelty)
        served = dgdn_runtime.load(folder.export)
        metrics |= records.training(student, done)
        metrics["distillation"] = self._compare(served, held_out)
        trained = tasks.Trained(self._labeled(), student, served, None)
        self.task.conclude(trained, metrics, folder.report)
        if (rule := self.about.rule) and rule != type(rule)():
            metrics["warnings"].append(
                "The student does not take over its teacher's thresholds. Set its own with a "
                "command from its report."
            )
        folder.finish(records.split_rows(self.catalogue), metrics)
        for warning in metrics["warnings"]:
            reporter.warn(warning)
        return student
