"""Training a run's small model to answer as another model does."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.preprocessing import Shape
from keras_dgdn import kinds
from keras_dgdn.data import known
from keras_dgdn.data.images import UNLABELED, ImageSet, Split, sample
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.judging import calibration, normal_scores, side_by_side
from keras_dgdn.learners import memory, student_data, teachers
from keras_dgdn.learners.trainer import Checkpoints, Learned, Trainer, validation_logits
from keras_dgdn.models import architectures
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.starting_keras import start_keras
from keras_dgdn.training.recipes import LARGER_IMAGES, Recipe
from keras_dgdn.using import opening

if TYPE_CHECKING:
    from keras_dgdn.distilling.answers import Answers
    from keras_dgdn.models.image_vae import ImageVAE

# The two are compared on at most this many images.
_COMPARED = 2000


def _require_room(shape: Shape) -> None:
    recipe = Recipe.default(**LARGER_IMAGES)
    memory.require_room(shape, architectures.general(shape), recipe, backbone=False)


def _open_start(given: AnyPath | None) -> "ImageVAE | None":
    start_keras()
    if given is None or given == "none":
        return None
    start = opening.open_keras(given)
    if not architectures.is_general(start):
        raise InputError(
            "Expected --start-from to be `photos`, `none`, or a model without classes that has the "
            f"network of `photos`. Found: {given}."
        )
    return start


class StudentTrainer(Trainer):
    """The student is of its teacher's kind, and the images need no labels."""

    def __init__(
        self, teacher: teachers.OpenedTeacher, source: Source, options: Options, reporter: Reporter
    ) -> None:
        self.teacher, self.options, self.reporter = teacher, options, reporter
        self.about = about = teacher.predictor.metadata
        self.catalogue, self.kind = source.for_model(about).catalogue(), kinds.of_model(about)
        self.inherited = known.names_in(self.catalogue, about, teacher.learned, reporter.track)
        # A normal model has trained on all the good images, and the threshold needs some.
        trained_on = self.inherited if about.class_names else ()
        table = bool(source.labels)
        data = student_data.read(
            self.catalogue, options, table, about, trained_on, reporter.track, _require_room
        )
        if data.validation:
            rows = sample(np.arange(len(data.validation.y)), _COMPARED)
            data = dataclasses.replace(data, validation=data.validation.subset(rows))
        self.data = data
        self._said_when_held_out: Answers | None = None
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
        labeled = (split.y != UNLABELED) & (normal is not None)
        return np.where(labeled, split.y != normal, UNLABELED)

    def _validation(self, split: Split, lesson: Any, said: "Answers") -> Any:
        """The held-out images and their targets. Only normal ones may set a threshold."""
        if self.about.class_names:
            return split.x[:], lesson.rows(said, split.labels)
        truth = self._truth(split)
        # Unlabeled images may have flaws that the teacher does not flag, so they come second.
        if (normal := truth == 0).sum() < side_by_side.LEAST_IMAGES:
            normal = np.where(truth == UNLABELED, said.verdicts, truth) == 0
        rows = np.flatnonzero(normal)
        return (split.x[rows], lesson.rows(said, split.y)[rows]) if len(rows) else None

    def prepare(self) -> dict[str, Any]:
        options, start = self.options, _open_start(self.options.start_from)
        from keras_dgdn.distilling import students

        self._student = students.build(self.about, self.data.preprocessing, start, options.seed)
        usual = None if options.minutes else students.steps(len(self.data.train.y))
        self._length: dict[str, Any] = {"steps": options.steps or usual, "minutes": options.minutes}
        named = str(options.start_from or "none")
        return self._length | {"start": named, "teacher": self.teacher.identity()}

    def introduce(self) -> str:
        return f"Teaching a small model on {self._size()}."

    def train(self, checkpoints: Checkpoints) -> Learned:
        from keras_dgdn.distilling import answers, students
        from keras_dgdn.learners import fitting

        teacher, student = self.teacher.predictor, self._student
        data, track, validation = self.data, self.reporter.track, None
        grid, images = student.encoder.layout[-1].output_shape[:2], self._for_teacher(data.train)
        said, habits = answers.remembered(checkpoints.teacher, teacher, images, grid, track)
        pupil = students.pupil(student, said, habits)
        if split := data.validation:
            self._said_when_held_out = answers.ask(teacher, self._for_teacher(split), grid, track)
            validation = self._validation(split, pupil.lesson, self._said_when_held_out)
        done = fitting.fit(
            pupil,
            data.train.x,
            pupil.lesson.rows(said, data.train.labels),
            checkpoint=checkpoints.main,
            reporter=self.reporter,
            validation_data=validation,
            keep_best=False,
            **self._length,
        )
        if self.about.class_names:  # `fit` calibrated on the teacher's answers, not on real labels.
            held = validation_logits(student, data)
            student.decider.keep(held and calibration.tempered(held, student.temperature))
        return Learned(student, fitting.record(student, done), student)

    def scored(self) -> ImageSet:
        split = self.data.validation
        labeled = split if split and len(split.labeled()) else None
        return dataclasses.replace(self.data, validation=labeled)

    def judge(self, served: Predictor, export: Path) -> dict[str, Any]:
        from keras_dgdn.distilling.answers import ask

        name, split, said = "validation", self.data.validation, self._said_when_held_out
        if (test := self.data.test) and (not split or len(test.y) >= side_by_side.LEAST_IMAGES):
            name, split = "test", test.subset(sample(np.arange(len(test.y)), _COMPARED))
            images = self._for_teacher(split)
            said = ask(self.teacher.predictor, images, (1, 1), self.reporter.track)
        found: dict[str, Any] = {"images": 0, "teacher": {}, "student": {}, "good_enough": None}
        if split:
            truth = self._truth(split).copy()  # The teacher is not scored on what it has learned.
            truth[[file in self.inherited for file in split.files]] = UNLABELED
            found = side_by_side.compare(said, ask(served, split.x, (1, 1)), truth)
        costs = teachers.costs(self.teacher.export, export)
        for role, cost in zip(("teacher", "student"), costs, strict=True):
            found[role] |= cost
        return {"distillation": found | {"name": self.teacher.name, "split": name}}

    def warnings(self) -> list[str]:
        if not (rule := self.about.rule) or rule == type(rule)():
            return []
        return [
            "The student does not take over its teacher's thresholds. Set its own with a command "
            "from its report."
        ]
