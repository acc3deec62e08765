import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import precision_recall_fscore_support

from keras_dgdn.judging import calibration, health, scores
from keras_dgdn.judging.held_out import VALIDATION, HeldOut


def fit_temperature(logits, labels):
    rows = np.arange(len(labels))
    return calibration.fit_temperature(HeldOut(logits, labels, rows, rows, VALIDATION))


@pytest.mark.parametrize("wrong", [0, 3, 20])
def test_the_interval_is_wilson_s(wrong):
    expected = stats.binomtest(wrong, 20).proportion_ci(method="wilson")
    assert scores.interval(wrong, 20) == pytest.approx(list(expected), abs=1e-4)


def test_precision_and_recall(rng):
    y, guesses = rng.integers(0, 3, (2, 50))
    *rows, absent = scores.by_class(y, guesses, "abcd")
    precision, recall, _, counts = precision_recall_fscore_support(y, guesses)
    found = [[row[key] for row in rows] for key in ("precision", "recall", "images")]
    np.testing.assert_allclose(found, [precision, recall, counts])
    assert (absent["precision"], absent["recall"]) == (None, None)


def test_the_calibration_error():
    sure, right = np.array([1.0, 1.0, 0.5, 0.5, 0.5, 0.5]), np.array([1, 0, 1, 1, 1, 0], bool)
    assert scores.calibration_error(sure, right) == pytest.approx(2 / 6 * 0.5 + 4 / 6 * 0.25)


def test_the_temperature_undoes_overconfidence(rng):
    logits = 2 * rng.normal(size=(5000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)
    perfect = 50 * np.eye(4)[[0, 1, 2, 3] * 2]
    scaled = perfect / fit_temperature(perfect, perfect.argmax(axis=1))
    assert special.softmax(scaled, axis=1).max() == pytest.approx(9 / 10, abs=1e-3)


def test_the_verdict_tells_a_gain_a_loss_and_chance():
    better, worse, near = (np.arange(100) < right for right in (90, 60, 89))
    assert "lowered the error by 30.0 points." in scores.verdict(scores.compare(better, worse))
    assert "raised the error by 30.0 points: they did harm" in scores.verdict(
        scores.compare(worse, better)
    )
    assert "may be chance" in scores.verdict(scores.compare(better, near))


def test_warnings():
    labels = np.arange(40) % 4
    assert "2 of 4 classes ('c', 'd')" in health.collapse(np.arange(400) % 2, labels, "abcd")[0]
    assert not health.collapse(np.repeat(range(4), [400, 150, 55, 20]), labels, "abcd")
    assert "from 90.0% to 70.0%" in health.late_fall([0.5, 0.9, 0.7], 200)[0]
    assert not health.late_fall([0.5, 0.9, 0.88], 200)
