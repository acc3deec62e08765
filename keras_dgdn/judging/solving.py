"""Solving a model in closed form, and judging it on the way by hiding images in turn.

`train`, `LabeledVAE.fit`, `suggest` and the labelling page all get their classifier here.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import UNLABELED, is_labeled
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.judging import calibration
from keras_dgdn.judging.calibration import Expectation
from keras_dgdn.judging.cross_validation import cross_validate
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.learning import density, guarding, limits, linear, linear_code
from keras_dgdn.learning.closed_form import ClosedForm, LinearWeights, Standard
from keras_dgdn.learning.describing import Described
from keras_dgdn.learning.linear import Effort
from keras_dgdn.learning.parts import Parts
from keras_dgdn.learning.ridge import ridge
from keras_dgdn.learning.spreading import suited_to
from keras_dgdn.learning.typical import Typical
from keras_dgdn.learning.weights import class_balance
from keras_dgdn.targets import roles
from keras_dgdn.tracing import numpy_ops

_FEW_LABELS, _NEVER = 1000, -1e4
# Takes the rows that a fold scores, and the kernel that scores them.
OnFold = Callable[[np.ndarray, np.ndarray], object]


class SolvedClassifier(NamedTuple):
    """The kernel and the bias of calibrated logits, and the hidden images' answers, if any."""

    kernel: np.ndarray
    bias: np.ndarray
    held_out: HeldOut | None


class _Telling:
    """A `Learner` that tells which kernel answered for which rows."""

    def __init__(self, learner: linear.LinearLearner, on_fold: OnFold) -> None:
        self._learner, self._on_fold = learner, on_fold

    def fit(self, rows: np.ndarray) -> None:
        self._learner.fit(rows)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        self._on_fold(rows, self._learner.kernel)
        return self._learner.predict(rows)


def fold_count(labels: np.ndarray) -> int:
    """Say how many folds judge a closed form. With few labels, each hides only a tenth of them."""
    return 10 if is_labeled(labels).sum() <= _FEW_LABELS else 5


def _calibrated(
    learner: linear.LinearLearner,
    y: np.ndarray,
    folds: Folds,
    count: int,
    expected: Expectation,
    on_fold: OnFold,
) -> SolvedClassifier:
    """The learner on all the rows. The hidden images' `probabilities` are still logits."""
    found = cross_validate(_Telling(learner, on_fold), y, folds, count)
    learner.fit(np.arange(len(y)))
    held, scores, known = None, learner.predict(np.arange(0)), y[:0]
    if found:
        (held, turns), logits = found, np.empty(found[0].probabilities.shape)
        scores, known = held.probabilities, held.y
        for own in (turns == turn for turn in np.unique(turns)):
            # A fold's answers are calibrated on the other folds, so that they stay unseen.
            factor, offsets = calibration.fit(scores[~own], known[~own], expected)
            logits[own] = factor * scores[own] + offsets
        held = dataclasses.replace(held, probabilities=logits)
    factor, offsets = calibration.fit(scores, known, expected)
    return SolvedClassifier(learner.kernel * factor, learner.bias * factor + offsets, held)


def classifier(
    parts: Parts,
    y: np.ndarray,
    classes: int,
    folds: Folds,
    weights: np.ndarray | None = None,
    effort: Effort = Effort(),  # noqa: B008
    on_fold: OnFold = lambda rows, kernel: None,
    good: int | None = None,
) -> SolvedClassifier:
    """Solve the classifier for these labels.

    Args:
        parts: The images' features.
        y: Class numbers or rows of tags, with -1 for what is unknown.
        classes: The number of classes. One without a label is never predicted.
        folds: Which images belong together, and which labels may be scored.
        weights: How much each image with a class number counts, or None if all count the same.
        effort: How much the learner looks at.
        on_fold: Is given each fold's scored rows and its kernel.
        good: The class of good images, if the last feature is the surprise under their density.
    """
    count = effort.folds or fold_count(y)
    if y.ndim == 2:
        learner, shares = linear.TagLearner(parts, y, effort), linear.tag_shares(y)
        found = _calibrated(learner, y, folds, count, Expectation.of_tags(shares), on_fold)
        return found._replace(held_out=found.held_out and calibration.tempered(found.held_out, 1))
    weights = np.ones(len(y)) if weights is None else weights
    given = np.where(weights > 0, y, UNLABELED)
    kernel, bias = np.zeros((parts.rows.shape[1], classes), "float32"), np.full(classes, _NEVER)
    present, counts = np.unique(given[given != UNLABELED], return_counts=True)
    if len(present) < 2:
        bias[present] = 0
        return SolvedClassifier(kernel, bias, None)
    y = np.where(given == UNLABELED, given, np.searchsorted(present, given))
    # The regression takes the weights within each class. Those between classes shift the logits.
    by_class = np.bincount(y[y != UNLABELED], weights[y != UNLABELED]) / counts
    own = linear.ClassLearner(parts, y, weights / np.append(by_class, 1)[y], effort)
    folds = dataclasses.replace(folds, strata=y)
    places = np.eye(classes, dtype="float32")[present]
    kernel[:, present], bias[present], held = _calibrated(
        own,
        y,
        folds,
        count,
        Expectation.of_classes(counts),
        lambda rows, of_fold: on_fold(rows, of_fold @ places),
    )
    bias[present] += np.log(by_class)
    if held:
        logits = np.full((len(held.y), classes), _NEVER)
        logits[:, present] = held.probabilities + np.log(by_class)
        logits = guarding.guarded(numpy_ops, logits, parts.rows[held.rows, -1:], good)
        held = calibration.tempered(
            dataclasses.replace(held, probabilities=logits, y=given[held.rows]), 1
        )
    return SolvedClassifier(kernel, bias, held)


class Solution(NamedTuple):
    """A whole model, and what it gave for images that it had not seen.

    Attributes:
        held_out: A classifier's answers for hidden labels.
        novelty: The novelty of training images, each as if it were new.
        novelty_units: A number for each of those images, which those of one group share.
        weights_without: For a row of `held_out`, gives the weights that answered for it.
        balance: The classes' weights in the choice of an answer, if some classes are rare.
    """

    form: ClosedForm
    held_out: HeldOut | None
    novelty: np.ndarray
    novelty_units: np.ndarray
    weights_without: Callable[[int], LinearWeights] | None = None
    balance: tuple[float, ...] = ()

    def inform(self, decider: Decider) -> None:
        """Give the model's decider these answers, in place of all that it had."""
        decider.restart()
        decider.keep_novelty(self.novelty, self.novelty_units, strays=not self.form.linear)
        if self.form.linear:
            decider.keep(self.held_out, self.balance)


def _with_heat(
    found: SolvedClassifier, descriptions: np.ndarray, backbone: PatchBackbone
) -> LinearWeights:
    """A summary has no places, so its evidence is given to the patches that would predict it."""
    some, first = descriptions[:: max(1, len(descriptions) // 2000)], sum(backbone.widths)
    region = some[:, -1 - backbone.channels : -1]
    penalty = 0.01 * region.var(axis=0).sum() * len(some) + 1e-6
    spread = ridge(region, some[:, :first] @ found.kernel[:first], penalty)[0]
    return LinearWeights(*(each.astype("float32") for each in (found.kernel, found.bias, spread)))


class _FoldWeights:
    """Each fold's weights. Only a report asks for them, and for few, so they are made on demand."""

    def __init__(self, descriptions: np.ndarray, backbone: PatchBackbone) -> None:
        self._descriptions, self._backbone = descriptions, backbone
        self._of_row: dict[int, Callable[[], LinearWeights]] = {}

    def add(self, rows: np.ndarray, kernel: np.ndarray) -> None:
        fold = SolvedClassifier(kernel.copy(), np.zeros(kernel.shape[1]), None)
        made = functools.cache(lambda: _with_heat(fold, self._descriptions, self._backbone))
        self._of_row |= dict.fromkeys(rows.tolist(), made)

    def __call__(self, row: int) -> LinearWeights:
        return self._of_row[row]()


def solve(
    backbone: PatchBackbone,
    described: Described,
    code_size: int | None,
    y: np.ndarray | None = None,
    names: Sequence[str] = (),
    weights: np.ndarray | None = None,
    spreading: bool = True,
    rare_share: float = 0.0,
) -> Solution:
    """Solve a model of these images, which with labels is a classifier too.

    `y`, `weights` and `spreading` are those of `classifier` and of its `Effort`. Without
    `weights`, a rare class counts `rare_share` as much as the largest. That changes which answer is
    chosen, and leaves the probabilities calibrated.
    """
    descriptions, rows, held = described.descriptions, described.judges, None
    balance: tuple[float, ...] = ()
    part, signs = linear_code.modelled(backbone), descriptions[rows, -1]
    code = linear_code.LinearCode.fit(descriptions, part, code_size or part.stop - part.start)
    as_it_is = Standard(np.float32(0), np.float32(1))
    form = ClosedForm(backbone.patch_shape[:2], described.density, code, as_it_is)
    without = _FoldWeights(descriptions, backbone)
    if y is not None:
        folds, good = Folds.of(y, described.grouping), roles.good_class(names, y)
        parts, effort = (
            Parts.described(descriptions, density.widths(backbone)),
            Effort(spreading=spreading, refining=suited_to(good)),
        )
        found = classifier(parts, y, len(names), folds, weights, effort, without.add, good)
        # A classifier's image is novel only if it is unlike those of every class.
        signs = descriptions[rows := described.fitted, -1]
        summaries = descriptions[rows, : sum(backbone.widths)]
        typical, strangeness = Typical.fit(summaries, signs, folds.subset(rows))
        signs, held = np.maximum(signs, strangeness), found.held_out
        weighed = _with_heat(found, descriptions, backbone)
        form = dataclasses.replace(
            form, standard=Standard.of(signs), typical=typical, linear=weighed, good=good
        )
        if weights is None and y.ndim == 1:
            balance = class_balance(y, len(names), rare_share)
        if held and good is not None:
            faulty = held.y != good
            errors = int(np.sum((descriptions[held.rows, -1] > limits.LIMIT) != faulty))
            balance = guarding.affordable(balance, held.probabilities, faulty, errors, good)
    units = described.grouping.units[rows]
    return Solution(form, held, form.standard(signs), units, without, balance)
