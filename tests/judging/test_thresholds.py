"""Each promise is checked by simulation, on a problem whose true risks are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule
from keras_dgdn.data import folds
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping
from keras_dgdn.judging import estimates, scores, solving, thresholds
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learning.parts import Parts


def answers(rng, count, classes=2):
    """A model that is far too sure of itself."""
    y = rng.integers(0, classes, count)
    logits = 2 * np.eye(classes)[y] + rng.normal(size=(count, classes))
    probabilities = special.softmax(3 * logits, axis=1).astype("float32")
    return HeldOut(probabilities, y, np.arange(count), np.arange(count), VALIDATION)


@pytest.mark.parametrize(
    ("count", "share", "mean"), [(9, 0.9, 0.9), (29, 0.9, 0.9), (28, 0.9, 27 / 29)]
)
def test_the_share_that_reaches_a_threshold(rng, count, share, mean):
    reached = [1 - thresholds.reached_by(rng.random(count), share) for _ in range(4000)]
    assert np.mean(reached) == pytest.approx(mean, abs=0.005)
    flagged = [1 - thresholds.exceeded_by(rng.random(count), 1 - share) for _ in range(4000)]
    assert np.mean(flagged) == pytest.approx(1 - mean, abs=0.005)


def test_two_recalls_and_an_error_hold_together(rng):
    new, found = answers(rng, 20_000, 3), []
    asked = Promises.check(["b=0.9", "A=50%"], "0,1", None)
    for _ in range(300):
        rule = thresholds.keeping(asked, Rule(), answers(rng, 200, 3), "abc")
        said, sure = rule.choose(new.probabilities), rule.sure(new.probabilities, None)
        recalls = [np.mean(said[new.y == number] == number) for number in (1, 0)]
        found.append([*recalls, np.sum((said != new.y) & sure) / max(sure.sum(), 1), sure.mean()])
    first, second, error, sure = np.mean(found, axis=0)
    assert 0.9 <= first < 0.92
    assert second >= 0.5
    assert 0.05 < error <= 0.1
    assert sure > 0.5


def test_a_hopeless_model_is_never_sure_and_equal_answers_are_not_parted(rng):
    assert thresholds.sure_from(rng.random(200), np.arange(200) % 2 == 0, 0.05) > 1
    assert thresholds.sure_from(np.ones(40), np.arange(40) < 30, 0.05) > 1


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (("a=0.99", None, None), "needs 99 held-out labels, and it has 9. Label 90 more"),
        (({"z": 0.5}, None, None), r"one of \['a', 'b'\]. Found: 'z'"),
        ((["a=0.5", "A=0.6"], None, None), "Found two"),
        (("0.9", None, None), "a class and a share"),
        (("a=95", None, None), "above 0 and below 1"),
        ((None, 0.01, None), "at least 100 held-out labels, and there are 20"),
        ((None, "nan", None), "above 0 and below 1"),
    ],
)
def test_what_cannot_be_promised(asked, message):
    with pytest.raises(InputError, match=message):
        Promises.check(*asked).require_labels("ab", np.repeat([0, 1], [9, 11]))


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(0, 9)), min_size=2, max_size=40))
def test_folds_hide_whole_groups_and_leave_every_class(rows):
    y, units = np.array([(0, 0), *rows]).T
    dealt, method = Folds.of(y, Grouping(units, np.ones(len(y), bool))).of_labels(3)
    scored = [row for fold in dealt for row in fold.scored]
    assert len(scored) == len(set(scored))
    for fold in dealt:
        assert set(np.delete(y, fold.hidden)) - {-1} == set(y) - {-1}
        assert method == folds.BY_IMAGE or not {*units[fold.hidden]} & {
            *np.delete(units, fold.hidden)
        }


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.integers(1, 5))
def test_images_are_cut_into_parts_of_whole_groups(units, count):
    units = np.array(units)
    parts = Folds.unlabeled(Grouping(units, units >= 0)).of_images(count)
    assert sorted(np.concatenate(parts)) == list(range(len(units)))
    assert min(2, count, len(units)) <= len(parts) <= count
    if 2 * np.bincount(units).max() <= len(units):
        assert sum(len(set(units[part])) for part in parts) == len(set(units))


def test_an_estimate_is_not_flattered_by_groups_or_by_what_the_solver_chose(rng):
    """The labels are noise, but the images of a group look alike and share theirs."""
    units = np.arange(240) // 4
    x = (rng.normal(size=(60, 61))[units] + 0.1 * rng.normal(size=(240, 61))).astype("float32")
    y = rng.permutation(60)[units] % 2

    def estimate(grouping):
        parts = Parts.described(x, [20, 20, 20, 1])
        held = solving.classifier(parts, y, 2, Folds.of(y, grouping)).held_out
        return estimates.of_held_out(held, "ab", Rule())

    assert estimate(None)["error"] < 0.05
    honest = estimate(Grouping(units, np.ones(240, bool)))
    assert honest["interval"][0] < 0.5 < honest["interval"][1]
    assert np.ptp(honest["interval"]) > 1.8 * np.ptp(scores.interval(120, 240))


def test_the_estimated_recall_does_not_count_the_image_that_set_the_threshold():
    share = np.float32([*np.linspace(0.01, 0.4, 19), 0, 0])
    y = (np.arange(21) >= 19).astype(int)
    held = HeldOut(np.column_stack([share, 1 - share]), y, np.arange(21), np.arange(21), VALIDATION)
    rule = thresholds.keeping(Promises((("a", 0.9),)), Rule(), held, "ab")
    found = estimates.of_held_out(held, "ab", rule)
    assert found["classes"][0]["recall"] == 17 / 19
    assert "no better than always answering 'a'" in found["warnings"][0]
    assert "'b' has 2" in found["warnings"][1]


def test_the_auroc_s_interval_holds_the_truth(rng):
    wanted, true = np.arange(60) < 20, stats.norm.cdf(2 / np.sqrt(2))
    ends = np.array([scores.auroc(wanted, rng.normal(2 * wanted))[1] for _ in range(200)])
    assert np.mean((ends[:, 0] <= true) & (true <= ends[:, 1])) > 0.93
    assert np.ptp(ends, axis=1).mean() < 0.2
