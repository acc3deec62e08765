import json
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from keras_dgdn.judging import caption_scores, word_overlap

REFERENCES = [
    [f"a {colour} {thing} lies here"] for colour in ("red", "blue", "grey") for thing in "wxyz"
]
OWN = [each[0] for each in REFERENCES]


def test_the_coco_scorer_s_published_figures(shared_data):
    def load(name):
        return json.loads((shared_data / "caption-scores" / f"{name}.json").read_text())

    references, published = load("references_tokenized"), load("expected_scores")["published"]
    raw = {str(e["image_id"]): e["caption"] for e in load("captions_val2014_fakecap_results")}
    scored = caption_scores.score([raw[i] for i in references], list(references.values()), True)
    for name in ["Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "ROUGE_L", "CIDEr", "METEOR"]:
        if name != "METEOR" or shutil.which("java"):
            assert round(scored[name.lower()], 3) == published[name], name


WORDS = st.lists(st.sampled_from("abcd"), min_size=1, max_size=9)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(WORDS, st.lists(WORDS, min_size=1, max_size=3)), min_size=1, max_size=5))
def test_any_sentences_score_as_in_the_coco_scorer(images):
    own = tuple(zip(*images, strict=True))
    said = {i: [" ".join(words)] for i, words in enumerate(own[0])}
    truth = {i: [" ".join(words) for words in each] for i, each in enumerate(own[1])}
    for found, expected in [
        (word_overlap.bleu(*own), Bleu(4).compute_score(truth, said, verbose=0)[0]),
        (word_overlap.rouge_l(*own), Rouge().compute_score(truth, said)[1]),
        (word_overlap.cider(*own), Cider().compute_score(truth, said)[1]),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_plain_install_scores_all_but_meteor(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("pycocoevalcap")]:
        monkeypatch.setitem(sys.modules, name, None)
    scored = caption_scores.score(OWN, REFERENCES, meteor=True)
    assert (scored["meteor"], scored["bleu_4"]) == (None, pytest.approx(1))
    empty = caption_scores.score([""] * 12, [*REFERENCES[1:], ["..."]])
    assert [empty[name] for name in ("bleu_1", "rouge_l", "cider")] == [0, 0, 0]


def test_case_and_punctuation_do_not_count_and_java_is_not_needed(monkeypatch):
    monkeypatch.setenv("PATH", "")
    scored = caption_scores.score([f'"{text.upper()}" .' for text in OWN], REFERENCES, meteor=True)
    assert [scored[name] for name in ("bleu_4", "rouge_l", "distinct")] == pytest.approx([1] * 3)
    assert scored["meteor"] is None
    assert scored["shuffled"]["cider"] < scored["cider"] / 3
    assert caption_scores.warnings(scored) == []


def test_a_java_that_fails_gives_no_meteor(monkeypatch, tmp_path):
    (tmp_path / "java").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert caption_scores.score(OWN, REFERENCES, meteor=True)["meteor"] is None


def test_one_sentence_for_every_image_is_warned_of():
    fixed = OWN[:1] * 12
    (warning,) = caption_scores.warnings(caption_scores.score(fixed, REFERENCES))
    assert warning.startswith("The model ignores the image")
    assert "8.3% of its captions are distinct" in warning
    assert "helped" in caption_scores.verdict(caption_scores.compare(OWN, fixed, REFERENCES))
    assert "no clear" in caption_scores.verdict(caption_scores.compare(OWN, OWN, REFERENCES))
