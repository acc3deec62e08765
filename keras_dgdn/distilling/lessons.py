"""What a student is to learn from each kind of teacher, and the cost of not having learned it."""

import abc
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.distilling.answers import Answers
from keras_dgdn.distilling.views import Views
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning.closed_form import explained
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.training.terms import Term

# The share of a batch that gets a mark, where marks mean something to the teacher.
_MARKED = 0.25
_HEAT_WEIGHT = 0.5


class Lesson(keras.layers.Layer, abc.ABC):
    """Holds any weights that only the lesson needs.

    An image's targets are one row: first some *values* for the whole image, and then a map with
    `depth` numbers for each place of the student's top map.

    Attributes:
        terms: The names of the costs.
        marked_share: The share of the images that are to get a mark.
    """

    terms: tuple[str, ...] = ()
    depth, marked_share = 1, 0.0

    def __init__(self, student: ImageVAE) -> None:
        super().__init__(dtype="float32", name="lesson")
        self.student = lambda: student  # As an attribute, Keras would take it for a part of this.
        self.built = True

    @abc.abstractmethod
    def costs(self, top: Tensor, values: Tensor, maps: Tensor, marks: Tensor) -> dict[str, Term]:
        """The terms, from the student's top map, the targets, and the map of any marks."""

    def marked(self, views: Views, pixels: Tensor, grid: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Give a batch with marks on some of its images, and the map of those."""
        return views.mark(pixels, self.marked_share, grid)

    def labels(self, rows: np.ndarray) -> np.ndarray | None:
        """A class for each of these rows of targets, if the student has classes."""
        return None


def _joined(values: np.ndarray, maps: np.ndarray) -> np.ndarray:
    return np.hstack([values, maps.reshape(len(maps), -1)], dtype="float32")


def _centred(maps: Any) -> Any:
    return maps - ops.mean(maps, axis=(1, 2), keepdims=True)


class ClassLesson(Lesson):
    """The teacher's probabilities, and the places at which it found its class.

    The student's own heat must match the teacher's, so its answer comes to rest on those places.
    """

    terms = ("answer", "heat", "accuracy")
    _rule = Rule()

    def __init__(self, student: ImageVAE, answers: Answers, marked: int) -> None:
        super().__init__(student)
        heat = answers.heat - answers.heat.mean(axis=(1, 2), keepdims=True)
        self._spread = float(heat.std()) or 1.0
        # The two heats have different units.
        self.log_factor = self.add_weight((), keras.initializers.Constant(-2), name="log_factor")
        peaks = heat[answers.verdicts == marked].max(axis=(1, 2)) / self._spread
        self._marked, self._peak = marked, float(np.median(peaks)) if len(peaks) else 0.0
        self.marked_share = _MARKED * (marked >= 0)

    def rows(self, answers: Answers, y: np.ndarray) -> np.ndarray:
        """The targets. A label replaces the teacher's answer, and a wrong answer loses its heat."""
        scores, heat, known = answers.scores.copy(), answers.heat / self._spread, y != UNLABELED
        scores[known] = np.eye(scores.shape[1])[y[known]]
        heat[known & (y != answers.verdicts)] = 0
        return _joined(scores, heat)

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """They are drawn, so that calibrating on them keeps the teacher's doubt."""
        ends = rows[:, : self.student().head.classes].cumsum(axis=1)
        return (ends < np.random.default_rng(0).random((len(rows), 1)) * ends[:, -1:]).sum(axis=1)

    def _answer(self, values: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Each image's cost, and whether the student gives the teacher's answer."""
        agrees = ops.argmax(logits, axis=1) == ops.argmax(values, axis=1)
        return -ops.sum(values * ops.log_softmax(logits), axis=1), agrees

    def costs(self, top: Tensor, values: Tensor, maps: Tensor, marks: Tensor) -> dict[str, Term]:
        encoder, head, maps = self.student().encoder, self.student().head, maps[..., 0]
        if self.marked_share:
            has_mark = ops.max(marks, axis=(1, 2))[:, None] > 0
            own = ops.argmax(values, axis=1)[:, None, None] == self._marked
            before = ops.where(own, maps, 0.0)
            maps = ops.where(has_mark[:, None], ops.maximum(before, self._peak * marks), maps)
            values = ops.where(
                has_mark, np.eye(head.classes, dtype="float32")[self._marked], values
            )
        logits = head(encoder.distribution(top)[0])
        weights = ops.matmul(encoder.code.mean_kernel, head.linear.kernel)
        weights = ops.matmul(explained(ops, values, self._rule), ops.transpose(weights))
        heat = ops.sum(top * weights[:, None, None], axis=3) * ops.exp(self.log_factor)
        has_heat = ops.cast(ops.max(ops.abs(maps), axis=(1, 2)) > 0, "float32")
        gaps = ops.mean(ops.square(_centred(heat - maps)), axis=(1, 2))
        cost, agrees = self._answer(values, logits)
        return {
            "answer": Term(cost),
            "heat": Term(gaps, _HEAT_WEIGHT, has_heat),
            "accuracy": Term(ops.cast(agrees, "float32"), 0.0),
        }


class TagLesson(ClassLesson):
    """The same where several classes may apply. The heat is that of the likeliest one."""

    _rule = Tagging()

    def rows(self, answers: Answers, y: np.ndarray) -> np.ndarray:
        # Among classes that are labeled as present, the teacher's likeliest stays the likeliest.
        scores = np.where(y == UNLABELED, answers.scores, y * (0.999 + 0.001 * answers.scores))
        same = scores.argmax(axis=1) == answers.verdicts
        return _joined(scores, answers.heat / self._spread * same[:, None, None])

    def labels(self, rows: np.ndarray) -> np.ndarray:
        scores = rows[:, : self.student().head.classes]
        return (np.random.default_rng(0).random(scores.shape) < scores).astype("int32")

    def _answer(self, values: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        agrees = ops.all(ops.equal(logits >= 0, values >= 0.5), axis=1)
        return ops.sum(ops.softplus(logits) - values * logits, axis=1), agrees


class NoveltyLesson(Lesson):
    """The teacher's novelty and heat, in standard deviations.

    Normal images alone do not show what a flaw is, so a mark counts as clearly novel.
    """

    terms, marked_share = ("novelty", "heat"), _MARKED
    _CLEARLY = 3.0  # A mark's novelty and heat lie this far above a usual image's.

    def __init__(self, student: ImageVAE, answers: Answers) -> None:
        super().__init__(student)
        self.readout = student.readout
        self._scores = float(answers.scores.mean()), float(answers.scores.std()) or 1.0
        self._heat = float(answers.heat.mean()), float(answers.heat.std()) or 1.0
        peaks = (answers.heat.max(axis=(1, 2)) - self._heat[0]) / self._heat[1]
        self._peak = float(peaks.mean() + self._CLEARLY * max(peaks.std(), 0.5))

    def marked(self, views: Views, pixels: Tensor, grid: Sequence[int]) -> tuple[Tensor, Tensor]:
        return views.flaw(pixels, self.marked_share, grid)

    def rows(self, answers: Answers, y: np.ndarray) -> np.ndarray:
        """The targets. Labels do not change them."""
        scores = (answers.scores - self._scores[0]) / self._scores[1]
        return _joined(scores, (answers.heat - self._heat[0]) / self._heat[1])

    def costs(self, top: Tensor, values: Tensor, maps: Tensor, marks: Tensor) -> dict[str, Term]:
        values, maps = values[:, 0], maps[..., 0]
        has_mark = ops.max(marks, axis=(1, 2)) > 0
        values = ops.where(has_mark, ops.maximum(values, self._CLEARLY), values)
        maps = maps + ops.sqrt(marks) * ops.relu(self._peak - maps)
        score, heat = self.readout(top)
        return {
            "novelty": Term(ops.square(score - values), 0.25),
            "heat": Term(ops.mean(ops.square(heat - maps), axis=(1, 2))),
        }
