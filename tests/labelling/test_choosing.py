import itertools

import numpy as np
import pytest
from helpers import shapes, write_images

import keras_dgdn as dgdn
from keras_dgdn.choosing import curve, learner, picking
from keras_dgdn.choosing.space import Space


def clusters(rng, sizes, spread=0.3):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    points = 2 * np.eye(len(sizes), 8)[truth] + spread * rng.normal(size=(len(truth), 8))
    return Space([points], [1, 0.2]), truth


def label(space, truth, count, rng):
    y, order, units = np.full(len(truth), -1), rng.permutation(len(truth)), np.arange(len(truth))
    for turn in range(count):
        beliefs = learner.learn(space, y, truth.max() + 1, units)
        row, _ = next(picking.picks(space, y, beliefs, y < 0, order, turn))
        y[row] = truth[row]
    return y


def test_the_first_picks_cover_every_cluster_and_all_rows_come_once(rng):
    space, truth = clusters(rng, [50] * 4, 0.05)
    none = np.full(200, -1)
    picks = list(picking.picks(space, none, None, none < 0, np.arange(200)[::-1], 0))
    assert sorted(truth[row] for row, _ in picks[:4]) == [0, 1, 2, 3]
    assert sorted(row for row, _ in picks) == list(range(200))
    assert [reason == "random" for _, reason in picks] == ([False] * 4 + [True]) * 40


def test_a_rare_class_is_sought(rng):
    space, truth = clusters(rng, [970, 30])
    assert np.sum(label(space, truth, 50, rng) == 1) >= 10  # Chance gives 1.5.


def test_a_labeled_image_s_answer_is_that_of_a_model_without_its_group(rng, monkeypatch):
    monkeypatch.setattr(learner.linear, "likeliest_weights", lambda *given: given[-1])
    space, truth = clusters(rng, [20, 20], 1.5)
    y, units = np.eye(2, dtype=int)[truth], np.maximum(np.arange(40), 2)
    whole = learner.learn(space, y, 2, units).probabilities
    for hidden in ([0, 1, 2], [7]):
        rest = np.where(np.isin(np.arange(40), hidden)[:, None], -1, y)
        alone = learner.learn(space, rest, 2, units).probabilities
        np.testing.assert_allclose(whole[hidden], alone[hidden], atol=1e-3)


def test_the_estimate_rests_on_the_random_labels_alone(rng):
    space, truth = clusters(rng, [300, 300], 1.0)
    y, units = label(space, truth, 60, rng), np.arange(600)
    chosen, random = np.flatnonzero(y >= 0), rng.permutation(600)[:100]
    y[random] = truth[random]
    *_, last = curve.curve(space, y, 2, units, np.flatnonzero(y >= 0), random)
    beliefs = learner.learn(space, y, 2, units)
    error = np.mean(beliefs.probabilities.argmax(axis=1) != truth)
    assert last["interval"][0] < error < last["interval"][1]
    assert np.mean((beliefs.probabilities.argmax(axis=1) != y)[chosen]) > last["error"] + 0.05


@pytest.mark.parametrize("labels", [0, 6])
def test_suggest_needs_no_model(tmp_path, labels):
    paths = write_images(tmp_path / "in", shapes(60)[0])
    rows = zip(paths[:labels], itertools.cycle("abc"))
    (tmp_path / "t.csv").write_text("file,label\n" + "".join(f"{p.name},{c}\n" for p, c in rows))
    found = dgdn.suggest(tmp_path / "in", tmp_path / "t.csv" if labels else None, 10)
    numbers = [int(each["file"][:3]) for each in found]
    assert len(set(numbers) - set(range(labels))) == 10
    assert {number % 3 for number in numbers} == {0, 1, 2}
    assert [each["picked"] for each in found].count("random") == 2
    right = [each["guess"] == "abc"[n % 3] for each, n in zip(found, numbers, strict=True)]
    assert sum(right) >= 6 if labels else not any(each["guess"] for each in found)
