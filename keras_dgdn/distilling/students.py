"""The untrained student of each kind of teacher, and its lesson."""

import math
from typing import Any

from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.distilling import lessons
from keras_dgdn.distilling.answers import Answers, Habits
from keras_dgdn.distilling.pupil import BATCH_SIZE, Pupil
from keras_dgdn.distilling.views import Views
from keras_dgdn.layers import noise
from keras_dgdn.models import architectures, transfer
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.labeled_vae import LabeledVAE
from keras_dgdn.models.normal_student import NormalStudent

_PASSES, _LEAST_STEPS, _MOST_STEPS, _LEAST_PASSES = 60, 800, 2000, 3


def steps(images: int) -> int:
    """The length of a run that is given none."""
    per_pass = images / BATCH_SIZE
    usual = min(max(_PASSES * per_pass, _LEAST_STEPS), _MOST_STEPS)
    return math.ceil(max(usual, _LEAST_PASSES * per_pass))


def build(teacher: Metadata, scale: Preprocessing, start: ImageVAE | None, seed: int) -> ImageVAE:
    """A student of images on this `scale`, with the filters of any general network `start`."""
    shape = scale.image_shape
    keywords: dict[str, Any] = {"architecture": architectures.general(shape), "seed": seed}
    if teacher.class_names:
        student: ImageVAE = LabeledVAE(
            shape, teacher.class_names, head="softmax", multi_label=teacher.multi_label, **keywords
        )
    else:
        student = NormalStudent(shape, **keywords)
    student.normal_class = teacher.normal_class
    student.tunes_inpainting = False
    student.pixel_scale.set(scale)
    if start:
        transfer.copy_network(start, student)
    return student


def pupil(student: ImageVAE, answers: Answers, habits: Habits) -> Pupil:
    """What trains this student on a teacher's answers for the training images."""
    if student.targets.are_tags:
        lesson: Any = lessons.TagLesson(student, answers, -1)
    elif student.head:
        lesson = lessons.ClassLesson(student, answers, habits.marked)
    else:
        lesson = lessons.NoveltyLesson(student, answers)
    views = Views((habits.upside_down, habits.mirrored), noise.derive(student.seed, 5) or 0)
    return Pupil(student, lesson, views)
