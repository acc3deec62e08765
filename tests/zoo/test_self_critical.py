"""The scores that the preset `flickr8k` learns from, beside the COCO scorer's."""

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu

from benchmarks.zoo.self_critical import Scores
from keras_dgdn.judging.caption_scores import each_cider


def sentences(rng, count):
    return [tuple(rng.integers(6, size=rng.integers(7, 13)).tolist()) for _ in range(count)]


def as_text(captions):
    return [" ".join(f"w{word}" for word in words) for words in captions]


def test_cider_is_the_coco_scorer_s(rng):
    references, captions = [sentences(rng, 3) for _ in range(20)], sentences(rng, 20)
    found = [Scores(references).cider(words, image) for image, words in enumerate(captions)]
    expected = each_cider(as_text(captions), list(map(as_text, references)))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert min(found) > 0


def test_a_caption_s_gain_follows_the_whole_set_s_bleu(rng):
    references, others = [sentences(rng, 5) for _ in range(30)], sentences(rng, 29)
    truth, tried = dict(enumerate(map(as_text, references))), sentences(rng, 30)
    sets = ({i: [text] for i, text in enumerate(as_text([own, *others]))} for own in tried)
    whole = [Bleu(4).compute_score(truth, each, verbose=0)[0][3] for each in sets]
    gains = [Scores(references).bleu_gain(words, 0) for words in tried]
    assert np.corrcoef(gains, whole)[0, 1] > 0.8
