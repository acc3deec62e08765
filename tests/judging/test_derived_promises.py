"""The promises of students and of int8 files, on simulated answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from dgdn_runtime.rule import Rule
from keras_dgdn.judging import optimism, reserving, rounding
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.judging.promises import Promises

NAMES = ("good", "defect")
RECALL = Promises((("defect", 0.9),))


def reserve(promises, y, units):
    return reserving.reserve(promises, NAMES, y, units, y > 1, y < 2)


@given(st.integers(0, 1000), st.integers(1, 4))
def test_whole_groups_are_held_out_until_each_promise_has_enough(seed, size):
    rng, units = np.random.default_rng(seed), np.arange(400).repeat(size)
    y = rng.permutation([1] * 12 + [0] * 68 + [-1] * 320)[units]
    fair, spare = reserve(Promises(RECALL.recall, 0.05, 0.01), y, units)
    assert not {*units[fair | spare]} & {*units[~(fair | spare)]}
    assert len({*units[(fair | spare) & (y == 1)]}) >= 9
    assert len({*units[fair & (y >= 0)]}) >= 32
    assert len({*units[fair]}) >= 99
    assert (y[spare] == 1).all()
    # The fair sample is the first of the labeled groups, whatever their classes.
    assert units[fair & (y >= 0)].max() < units[~fair & (y >= 0)].min()


def test_what_the_labels_cannot_back_is_refused():
    y = np.array([1] * 16 + [0] * 24)
    with pytest.raises(ValueError, match="these 16 come from 8 groups"):
        reserve(RECALL, y, np.arange(40) // 2)
    with pytest.raises(ValueError, match="too few to train on"):
        reserve(Promises(max_error=0.041), y, np.arange(40))
    assert reserve(Promises(), y, np.arange(40)).fair.sum() == 10


def answers(margins, y):
    rows = np.arange(len(y))
    found = special.softmax(np.column_stack([0 * margins, margins]), axis=1)
    return HeldOut(found.astype("float32"), y, rows, rows, VALIDATION)


def test_a_student_is_not_believed_to_beat_its_teacher(rng):
    y = np.arange(60) % 2
    theirs = rng.normal(2 * y - 1, 1)
    flattered = np.column_stack([0 * y, theirs + 3 * (2 * y - 1)])
    lowered = optimism.lowered(flattered, y, answers(theirs, y))
    np.testing.assert_allclose(lowered[:, 1] - lowered[:, 0], theirs, atol=1e-4)
    weaker = np.column_stack([0 * y, theirs - (2 * y - 1)])
    np.testing.assert_allclose(optimism.lowered(weaker, y, answers(theirs, y)), weaker)
    tags = HeldOut(special.expit(theirs)[:, None], y[:, None], y, y, VALIDATION)
    np.testing.assert_allclose(optimism.lowered(flattered[:, 1:], y[:, None], tags)[:, 0], theirs)


def test_rounding_that_moves_the_scores_moves_the_thresholds():
    """The rounded model has lower odds for a defect, and more novelty, than the exact one."""
    kept, before, alarms = [], [], []
    for seed in range(60):
        rng, y = np.random.default_rng(seed), np.arange(1000) % 2
        exact, novelty = rng.normal(3 * y - 1.5, 1.5), rng.normal(size=1000)
        moved, stranger = exact + rng.normal(-1, 0.5, 1000), novelty + rng.normal(1, 0.3, 1000)
        decider = Decider(False, float)
        decider.keep(answers(exact[:100], y[:100]))
        decider.keep_novelty(novelty[:100], np.arange(100))
        decider.promise(Promises(RECALL.recall, None, 0.05), NAMES)
        first, second = (
            {"probabilities": answers(each, y).probabilities[100:400], "novelty": score[100:400]}
            for each, score in ((exact, novelty), (moved, stranger))
        )
        again, above = rounding.decide_again(decider, NAMES, first, second)
        new = answers(moved, y).probabilities[401::2]
        kept.append(again.rule.choose(new).mean())
        before.append(decider.rule.choose(new).mean())
        alarms.append(np.mean(stranger[400:] > above))
    assert np.mean(before) < 0.8
    assert 0.885 < np.mean(kept) < 0.93
    assert 0.03 < np.mean(alarms) < 0.06


def test_a_rare_class_that_is_lost_is_seen_though_the_total_is_small():
    before = np.array([0] * 990 + [1] * 10)
    after = np.where(np.arange(1000) < 995, before, 0)
    defect, good = rounding.changes(Rule(), before, after, NAMES)
    assert defect == ("defect", 5, 10)
    assert defect.exceeds(0.02)
    assert not good.exceeds(0.02)
    assert not rounding.Change("defect", 1, 2).exceeds(0.02)
