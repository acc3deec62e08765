"""Labels that were not picked at random are not taken for a fair sample."""

import numpy as np
import pytest
from helpers import TINY, write_images

import keras_dgdn as dgdn
from keras_dgdn.judging import fairness


def test_a_fair_sample_seldom_differs_and_a_shifted_one_does(rng):
    labeled, units = np.arange(120) < 30, np.arange(120)
    draws = rng.normal(size=(100, 120, 4))
    assert sum(fairness.difference(x, labeled, units).is_clear for x in draws) <= 3
    assert all(
        fairness.difference(x + labeled[:, None], labeled, units).is_clear for x in draws[:9]
    )
    assert not fairness.difference(np.zeros((120, 4)), labeled, units).is_clear


def test_a_difference_too_small_to_matter_is_not_clear(rng):
    labeled = np.arange(1000) < 500
    points = rng.normal(size=(1000, 2)) + 0.25 * labeled[:, None]
    found = fairness.difference(points, labeled, np.arange(1000))
    assert found.chance < 0.01
    assert not found.is_clear


@pytest.mark.parametrize("on_backbone", [True, False])
@pytest.mark.parametrize("fair", [True, False])
def test_labels_for_only_the_mistakes_of_an_earlier_model(tmp_path, dino, greys, on_backbone, fair):
    x, y = greys(400)
    wrong = np.digitize(x.mean(axis=(1, 2, 3)), [102, 147]) != y
    labeled = np.arange(400) < wrong.sum() if fair else wrong
    np.savez(tmp_path / "a.npz", x=x, y=np.where(labeled, y, -1))
    way = (
        {"backbone": dino} if on_backbone else {"steps": 1, "architecture": TINY, "validation": 0.5}
    )
    run = dgdn.train(tmp_path / "a.npz", out=tmp_path / "run", **way)
    assert run.metrics["estimate"]["labels_differ"] != fair
    for text in (str(run), (run.path / "report.html").read_text("utf-8")):
        assert ("differ clearly from the unlabeled" in text) != fair


def test_labels_that_a_model_picked_give_no_estimate_and_say_why(tmp_path, dino, greys):
    x, y = greys(40)
    rows = (
        f"{path.name},{n},model\n"
        for path, n in zip(write_images(tmp_path / "in", x), y[:30], strict=False)
    )
    (tmp_path / "a.csv").write_text("file,label,picked\n" + "".join(rows))
    run = dgdn.train(tmp_path / "in", tmp_path / "a.csv", out=tmp_path / "run", backbone=dino)
    assert "estimate" not in run.metrics
    assert "A model picked every labeled image" in run.metrics["warnings"][0]
