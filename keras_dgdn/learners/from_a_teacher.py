"""Training a run's small model to answer as another model does."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.preprocessing import Shape
from dgdn_runtime.rule import USUAL_FALSE_ALARMS
from keras_dgdn import kinds
from keras_dgdn.data import known
from keras_dgdn.data.images import UNLABELED, ImageSet, Split, sample
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.judging import calibration, optimism, side_by_side
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.judging.promises import Promises, least_images
from keras_dgdn.learners import memory, student_data, teachers
from keras_dgdn.learners.trainer import Checkpoints, Learned, Trainer
from keras_dgdn.models import architectures
from keras_dgdn.options import Options, flag
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.starting_keras import start_keras
from keras_dgdn.training.recipes import LARGER_IMAGES, Recipe
from keras_dgdn.using import opening

if TYPE_CHECKING:
    from keras_dgdn.distilling.answers import Answers
    from keras_dgdn.models.image_vae import ImageVAE
    from keras_dgdn.models.labeled_vae import LabeledVAE

# The two are compared on at most this many images.
_COMPARED = 2000
_NOT_COUNTED = (
    "The labels that the teacher learned cannot set the student's thresholds, since the teacher's "
    "own held-out answers are not at hand. If it has any, name it by its run's folder or its "
    ".keras file."
)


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


def _with_promises_of(teacher: Metadata, options: Options, reporter: Reporter) -> Options:
    """Add the teacher's promises to the options, wherever those make none of the same kind."""
    asked, names = Promises.of(options), teacher.class_names
    if not names:
        asked.require_no_classes()
    made = Promises.made_by(teacher.rule, names)
    own = {names[number]: share for number, share in asked.numbered(names).items()}
    recall = {name: share for name, share in made.recall if name not in own}
    shares = {
        n: s
        for n in ("max_error", "false_alarms")
        if (s := getattr(made, n)) and not getattr(asked, n)
    }
    words = [f"--recall {name}={share:g}" for name, share in recall.items()]
    if words := words + [f"{flag(name)} {share:g}" for name, share in shares.items()]:
        reporter.say(
            f"The student makes its teacher's promises again: {', '.join(words)}. They rest on "
            "held-out images, and those about classes need --labels or a folder for each class."
        )
    return dataclasses.replace(options, recall=own | recall or None, **shares)


def _as_served(answers: "Answers", about: Metadata) -> "Answers":
    """Let a classifier's verdicts follow its thresholds, so that their cost is compared too."""
    if about.multi_label or not (about.class_names and about.rule):
        return answers
    return answers._replace(verdicts=about.rule.choose(answers.scores))


class StudentTrainer(Trainer):
    """The student is of its teacher's kind, and the images need no labels."""

    def __init__(
        self, teacher: teachers.OpenedTeacher, source: Source, options: Options, reporter: Reporter
    ) -> None:
        self.teacher, self.reporter = teacher, reporter
        self.about = about = teacher.predictor.metadata
        self.options = options = _with_promises_of(about, options, reporter)
        self.catalogue, self.kind = source.for_model(about).catalogue(), kinds.of_model(about)
        self.inherited = known.names_in(self.catalogue, about, teacher.learned, reporter.track)
        # A normal model has trained on all the good images, and the threshold needs some.
        self._learned = self.inherited if about.class_names else ()
        # Only the teacher's held-out answers show how much its own labels flatter a student.
        self._barred = () if teacher.held_out else self._learned
        if self._barred and Promises.of(options).need_labels:
            reporter.say(_NOT_COUNTED)
        taught = student_data.Taught(self._learned, self._barred)
        data, self._spare = student_data.read(
            self.catalogue,
            options,
            bool(source.labels),
            about,
            taught,
            reporter.track,
            _require_room,
        )
        # All the held-out images set thresholds. Only those that are new to both models judge them.
        if split := data.validation:
            new = [name not in self._learned and name not in self._spare for name in split.files]
            split = split.subset(sample(np.flatnonzero(new), _COMPARED)) if any(new) else None
        self.data = dataclasses.replace(data, validation=split, reserved=data.validation)
        self._said_when_held_out: Answers | None = None
        self._known_labels = 0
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
        return student_data.as_verdicts(split.y, self.data.class_names, self.about)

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
        if data.reserved and self.about.class_names:
            self._keep_answers(cast("LabeledVAE", student), data.reserved)
        if not self.about.class_names:
            self._flag_as_few(student, said)
        if data.reserved and (share := Promises.of(self.options).false_alarms):
            self._keep_novelty(student, data.reserved, share)
        return Learned(student, fitting.record(student, done), student)

    def _keep_answers(self, student: "LabeledVAE", split: Split) -> None:
        """Give the student its answers for real labels. `fit` has only those of the teacher."""
        (units, fair), names, decider = split.files.grouping(), list(split.files), student.decider
        if (rule := self.about.rule) and decider.rule:
            decider.rule = dataclasses.replace(decider.rule, weights=rule.weights)
        usable = np.array([name not in self._barred for name in names])
        rows = np.flatnonzero(fair & usable & (split.y != UNLABELED))
        if not len(rows):
            return decider.keep(None)
        y, logits = split.labels[rows], split.in_chunks(student.logits, rows) / student.temperature
        seen = np.array([names[row] in self._learned for row in rows])
        self._known_labels = int(seen.sum())
        if seen.any() and (theirs := self.teacher.held_out):
            logits[seen] = optimism.lowered(logits[seen], y[seen], theirs)

        def answers(own: np.ndarray) -> HeldOut:
            scores = logits[own] * student.temperature
            return HeldOut(scores, y[own], units[rows[own]], rows[own], VALIDATION)

        spare = np.array([names[row] in self._spare for row in rows])
        held, more = (
            (answers(~spare), answers(spare)) if not spare.all() else (answers(spare), None)
        )
        # Labels calibrate it if they are more than the images on which the teacher has done so.
        if len(held.y) > len(self.data.validation.y if self.data.validation else ()):
            student.calibrate_on(held)
        more = calibration.tempered(more, student.temperature) if more and len(more.y) else None
        decider.keep(
            dataclasses.replace(calibration.tempered(held, student.temperature), spare=more)
        )

    def _flag_as_few(self, student: "ImageVAE", said: "Answers") -> None:
        """A few held-out groups can set a threshold that flags far more than the teacher does."""
        rows = sample(np.arange(len(said.verdicts)), _COMPARED)
        share = max(float(said.verdicts[rows].mean()), USUAL_FALSE_ALARMS)
        student.decider.flag_at_most(share, self.data.train.in_chunks(student.novelty, rows))

    def _keep_novelty(self, student: "ImageVAE", split: Split, share: float) -> None:
        """Give the student the novelty of held-out images, with their groups, for a promise."""
        units = split.files.grouping().units
        usual = np.array([name not in self._spare for name in split.files])
        if not self.about.class_names:
            usual = student_data.for_false_alarms(self._truth(split), units, least_images(share))
        if len(rows := np.flatnonzero(usual)):
            student.decider.keep_novelty(split.in_chunks(student.novelty, rows), units[rows])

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
        if split and said:
            truth = self._truth(split).copy()  # The teacher is not scored on what it has learned.
            truth[[file in self.inherited for file in split.files]] = UNLABELED
            own = ask(served, split.x, (1, 1))
            both = _as_served(said, self.about), _as_served(own, served.metadata)
            found = side_by_side.compare(*both, truth)
        costs = teachers.costs(self.teacher.export, export)
        for role, cost in zip(("teacher", "student"), costs, strict=True):
            found[role] |= cost
        found |= {"name": self.teacher.name, "split": name, "known_labels": self._known_labels}
        return {"distillation": found}
