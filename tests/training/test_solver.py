import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import Ridge

from keras_dgdn.data.folds import Folds
from keras_dgdn.judging import solving
from keras_dgdn.learning.linear import Effort
from keras_dgdn.learning.parts import Parts
from keras_dgdn.learning.ridge import ridge
from keras_dgdn.learning.weights import balancing

WIDTHS = [40, 20, 20, 1]


def problem(rng, y, part, gap):
    """Noise, in which only one part's mean depends on the class."""
    x, ends = rng.normal(size=(len(y), sum(WIDTHS))), np.cumsum([0, *WIDTHS])
    centres = np.random.default_rng(1).normal(size=(y.max() + 1, WIDTHS[part]))
    centres -= centres.mean(axis=0)
    x[:, ends[part] : ends[part + 1]] += gap * (centres / np.linalg.norm(centres[0]))[y]
    return x.astype("float32")


def probabilities(x, y, new, classes=2, weights=None, spreading=True):
    parts, effort = Parts.described(x, WIDTHS), Effort(spreading=spreading)
    kernel, bias, _ = solving.classifier(parts, y, classes, Folds.of(y), weights, effort)
    return special.softmax(new @ kernel + bias, axis=1)


@pytest.mark.parametrize("rows", [5, 50])
def test_ridge_is_scikit_learn_s(rng, rows):
    x, y, weights = rng.normal(size=(rows, 9)), rng.normal(size=(rows, 2)), rng.random(rows)
    expected = Ridge(0.7).fit(x, y, weights)
    kernel, bias = ridge(x, y, 0.7, weights)
    np.testing.assert_allclose(x @ kernel + bias, expected.predict(x), atol=1e-4)


@pytest.mark.parametrize("part", range(4))
def test_the_labels_decide_which_part_counts(rng, part):
    y = np.arange(600) % 2
    x = problem(rng, y, part, 2)
    found = probabilities(x[:60], y[:60], x[60:])
    right = found.argmax(axis=1) == y[60:]
    assert right.mean() > 0.9
    assert found.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.08)


def test_unlabeled_images_cut_the_error(rng):
    y = np.arange(900) % 3
    x, few = problem(rng, y, 0, 3), np.where(np.arange(900) < 9, y, -1)
    alone, spread = (
        np.mean(probabilities(x, few, x, 3, spreading=each).argmax(axis=1) != y)
        for each in (False, True)
    )
    assert spread < alone / 2


def test_a_rare_class_is_found_and_weights_move_the_boundary():
    y, truth, found = (np.arange(808) < 8).astype(int), np.arange(400) % 2, []
    for seed in range(12):  # With eight labels, one draw's recall may lie anywhere from 0.3 to 0.7.
        rng = np.random.default_rng(seed)
        x, new = problem(rng, y, 3, 1.3), problem(rng, truth, 3, 1.3)
        found.append([probabilities(x, y, new, weights=each) for each in (None, balancing(y, 0.3))])
    plain, balanced = np.argmax(found, axis=3).mean(axis=0)
    assert plain[truth == 1].mean() + 0.2 < balanced[truth == 1].mean() > 0.6
    assert balanced[truth == 0].mean() < 0.15


def test_labels_that_leave_little_to_solve(rng):
    x = problem(rng, np.arange(6) % 2, 0, 9)
    assert probabilities(x, np.array([2, -1, 2, -1, -1, -1]), x, 3)[:, 2].min() == 1
    one_each = probabilities(x, np.array([0, 2, -1, -1, -1, -1]), x, 3)
    assert one_each.argmax(axis=1).tolist() == [0, 2] * 3
    same = probabilities(np.ones_like(x), np.array([0, 1, 0, 1, -1, -1]), x[:1] * 0 + 1)
    np.testing.assert_allclose(same, 0.5, atol=0.1)
