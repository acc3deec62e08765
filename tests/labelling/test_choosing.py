import itertools

import numpy as np
import pytest
from helpers import shapes, write_images

import keras_dgdn as dgdn
from keras_dgdn.choosing import curve, picking
from keras_dgdn.choosing.chooser import Chooser, Pool
from keras_dgdn.choosing.space import Space
from keras_dgdn.learning.parts import Parts


def clusters(rng, sizes, spread=0.3):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    points = 2 * np.eye(len(sizes), 8)[truth] + spread * rng.normal(size=(len(truth), 8))
    return Space(Parts.of([points], [1, 0.2])), truth


def pool(space, units=None):
    rows = np.arange(len(space))
    return Pool(list(map(str, rows)), rows if units is None else units, space)


def label(space, truth, count):
    y, images = np.full(len(truth), -1), pool(space)
    for turn in range(count):
        row, _ = next(Chooser(images, y, truth.max() + 1).picks(y < 0, turn))
        y[row] = truth[row]
    return y


def test_the_first_picks_cover_every_cluster_and_all_rows_come_once(rng):
    space, truth = clusters(rng, [50] * 4, 0.05)
    none = np.full(200, -1)
    picks = list(picking.picks(space, none, None, none < 0, np.arange(200)[::-5], 0))
    assert sorted(truth[row] for row, _ in picks[:4]) == [0, 1, 2, 3]
    assert sorted(row for row, _ in picks) == list(range(200))
    assert [reason == "random" for _, reason in picks] == ([False] * 4 + [True]) * 40
    assert [row for row, reason in picks if reason == "random"] == list(range(199, 0, -5))


def test_the_random_picks_are_the_same_whatever_the_model_wants(rng):
    space, truth = clusters(rng, [100, 100], 1.0)
    images, y = pool(space), np.full(200, -1)
    known = np.setdiff1d(np.arange(200), images.drawn)[::16]
    for labels in (truth[known], rng.permutation(truth[known])):
        y[known] = labels
        picks = Chooser(images, y, 2).picks(y < 0, 0)
        assert [row for row, reason in picks if reason == "random"] == images.drawn.tolist()


def test_a_rare_class_is_sought(rng):
    space, truth = clusters(rng, [970, 30])
    assert np.sum(label(space, truth, 50) == 1) >= 10  # Chance gives 1.5.


def test_a_group_with_wrong_labels_does_not_vouch_for_itself(rng):
    points = np.hstack([np.repeat([[-1], [1]], 30, axis=0), 0.1 * rng.normal(size=(60, 40))])
    points[:6, 1:] = rng.normal(size=40)  # One group, which is unlike all the others.
    space, y = Space(Parts.of([points[:, :1], points[:, 1:]], [1, 1, 0.2])), np.repeat([0, 1], 30)
    y[:6] = 1
    assert len(Chooser(pool(space), y, 2).doubted) == 0
    assert set(Chooser(pool(space, np.maximum(np.arange(60), 5)), y, 2).doubted) == set(range(6))


def test_the_estimate_rests_on_the_random_labels_alone(rng):
    space, truth = clusters(rng, [300, 300], 1.0)
    y, random = label(space, truth, 60), pool(space).drawn
    chosen = np.setdiff1d(np.flatnonzero(y >= 0), random)
    y[random] = truth[random]
    *_, last = curve.curve(pool(space), y, ["a", "b"], np.flatnonzero(y >= 0), random)
    guesses = Chooser(pool(space), y, 2).probabilities.argmax(axis=1)
    assert last["interval"][0] < np.mean(guesses != truth) < last["interval"][1]
    assert np.mean((guesses != y)[chosen]) > last["error"] + 0.05


@pytest.mark.parametrize(
    ("rare", "apart", "said"),
    [(25, False, "The model misses"), (3, True, "Too few images of 'b'"), (25, True, "can stop")],
)
def test_the_advice_judges_each_class(rng, rare, apart, said):
    y = np.repeat([0, 1], [1000, rare])
    points = rng.normal(size=(len(y), 4)) + 9 * apart * y[:, None]
    order = rng.permutation(len(y))
    found = curve.curve(pool(Space(Parts.of([points], [1, 0.2]))), y, ["a", "b"], order, order)
    assert said in curve.advice(found, len(y), ["a", "b"])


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
