import keras
import numpy as np
import pytest
from helpers import array, marked
from hypothesis import given
from hypothesis import strategies as st

from dgdn_runtime.metadata import Metadata
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.distilling import answers
from keras_dgdn.distilling.views import Views
from keras_dgdn.judging import side_by_side


def peaks(maps):
    """Each map's centre of mass, as shares of its sides."""
    rows, columns = ((np.arange(side) + 0.5) / side for side in maps.shape[1:])
    mass = maps.sum(axis=(1, 2))
    return np.stack([maps.sum(2) @ rows, maps.sum(1) @ columns], axis=1) / mass[:, None]


@given(st.tuples(st.booleans(), st.booleans()), st.integers(0, 1000))
def test_a_map_moves_with_its_image(flips, seed):
    images, maps = np.zeros((16, 32, 48, 1), "float32"), np.zeros((16, 8, 12, 1), "float32")
    images[:, 8:12, 12:16], maps[:, 2, 3] = 1, 1
    moved = Views(flips, seed).move(*map(keras.ops.convert_to_tensor, (images, maps)))
    found, wanted = peaks(array(moved[0])[..., 0] > 0.5), peaks(array(moved[1])[..., 0])
    np.testing.assert_allclose(found, wanted, atol=0.03)
    assert tuple((found > 0.5).any(axis=0)) == flips


def test_a_mark_lies_where_its_map_says():
    images = keras.ops.full((200, 32, 32, 3), 0.6)
    found, cover = map(array, Views((False, False), 0).mark(images, 0.25, (4, 4)))
    change = np.abs(found - 0.6)[..., 0].reshape(200, 4, 8, 4, 8).sum(axis=(2, 4))
    has_mark = cover.max(axis=(1, 2)) > 0
    assert 30 < has_mark.sum() < 70
    assert change[~has_mark].max() < 1e-4
    np.testing.assert_allclose(
        change[has_mark] / change[has_mark].max(axis=(1, 2), keepdims=True),
        cover[has_mark],
        atol=0.02,
    )


def test_most_flaws_lie_on_a_small_part_and_change_only_their_own_places():
    images = np.full((200, 64, 64, 1), 0.8, "float32")
    images[:, 20:28, 36:44] = 0.2
    flawed = Views((False, False), 0).flaw(keras.ops.convert_to_tensor(images), 1, (8, 8))
    found, cover = map(array, flawed)
    assert np.mean(cover[:, 2:4, 4:6].max(axis=(1, 2)) > 0.5) > 0.6
    change = np.abs(found - images)[..., 0].reshape(200, 8, 8, 8, 8).max(axis=(2, 4))
    assert change[cover == 0].max() < 1e-4 < np.median(change.max(axis=(1, 2)))


class Rule(Predictor):
    def __init__(self, rule):
        super().__init__(Metadata(Preprocessing((48, 48, 1)), ("no", "yes")))
        self.rule = rule

    def compute(self, batch):
        found = np.eye(2)[self.rule(batch[..., 0].astype(float)).astype(int)]
        return {"code": found, "probabilities": found}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda x: np.abs(x - 100).max(axis=(1, 2)) > 15, (True, True, 1)),
        (lambda x: x[:, :24].max(axis=(1, 2)) > 240, (False, True, -1)),
        (lambda x: x[:, :, :24].max(axis=(1, 2)) > 240, (True, False, -1)),
    ],
)
def test_only_changes_that_the_teacher_agrees_with_are_used(rule, expected):
    x, teacher = marked(80, (48, 48))[0], Rule(rule)
    assert answers.find_habits(teacher, x, answers.ask(teacher, x, (1, 1)).verdicts) == expected


def test_the_verdict_on_a_student():
    truth = np.arange(100) % 4

    def wrong(count):
        verdicts = np.where(np.arange(100) < count, (truth + 1) % 4, truth)
        return answers.Answers(np.eye(4)[verdicts], verdicts, np.zeros((100, 1, 1)))

    def judged(student, labels=truth, rows=slice(None)):
        found = side_by_side.compare(wrong(3).subset(rows), student.subset(rows), labels[rows])
        return found["good_enough"], side_by_side.verdict(found | {"split": "test"})

    assert judged(wrong(5))[0] is True
    assert judged(wrong(6)) == (
        False,
        "The student is not good enough to replace its teacher. On 100 labeled test images, its "
        "error is 6.0% against the teacher's 3.0%. Keep the teacher, or distil it again with more "
        "images, which need no labels. More --steps or a larger --size may help too.",
    )
    assert [judged(wrong(n), 0 * truth - 1)[0] for n in (8, 9)] == [True, False]
    assert judged(wrong(3), rows=slice(19))[0] is None
