import itertools

import numpy as np
import pytest
from helpers import SENTENCES, shapes, small_backbone, small_captioner

import keras_dgdn as dgdn
from keras_dgdn.training import borrowing, captions

ANIMALS, PLACES = ["dog", "cat", "cow", "hen"], ["snow", "grass", "water", "sand"]


def problem(rng, images=400):
    """The features say which animal is where. No captioned image has a dog in the snow."""
    pairs = list(itertools.product(range(4), repeat=2))
    truth = np.array(pairs[1:] * 6 + pairs * images)[:images]
    features = np.hstack([np.eye(4)[truth[:, 0]], np.eye(4)[truth[:, 1]]])
    sentences = [f"a {ANIMALS[a]} sits in the {PLACES[p]}" for a, p in truth]
    y = captions.check_captions(
        [[f"A{s[1:]}."] * (i < 90) for i, s in enumerate(sentences)], images
    )
    return (features + rng.normal(0, 0.1, features.shape)).astype("float32"), y, sentences


def test_captions_are_joined_into_ones_that_nobody_wrote(rng):
    features, y, sentences = problem(rng)
    wider = borrowing.borrow(features, 8, y, 2)
    assert wider[:90].tolist() == y[:90].tolist()
    assert "a dog sits in the snow" == sentences[90] not in sentences[:90]
    assert [own[0] for own in wider[90:]] == sentences[90:]
    weights = borrowing.weights(wider)
    assert weights[:90].sum() / weights.sum() == pytest.approx(0.15)


def test_nothing_is_borrowed_where_the_captioned_images_are_not_few(rng):
    features, y, _ = problem(rng, 300)
    assert borrowing.borrow(features, 8, y, 2) is y
    assert borrowing.weights(y) is None


def test_a_captioner_on_a_backbone_trains_on_them_only_if_asked(monkeypatch):
    (x, y), seen, rows = shapes(240), [], captions.CaptionRows.__call__
    monkeypatch.setattr(
        captions.CaptionRows, "__call__", lambda *args: seen.append(rows(*args)) or seen[-1]
    )
    assert small_captioner(backbone=True).borrowed == 0
    recipe = small_captioner(backbone=True, borrowed=2)
    model = dgdn.CaptioningVAE((12, 12, 1), backbone=small_backbone(), recipe=recipe, seed=0)
    model.fit(x, [[SENTENCES[n]] * (i < 54) for i, n in enumerate(y)], steps=3, verbose=0)
    assert len(seen) >= 3
    assert (np.concatenate(seen)[:, 0] >= 0).all()
