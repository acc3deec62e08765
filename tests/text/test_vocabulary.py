import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_dgdn.text import vocabulary, words
from keras_dgdn.training.captions import CaptionRows, check_captions


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("A dog, running .", "a dog running"),
        ("Die Straße ist groß", "die Straße ist groß"),
        (unicodedata.normalize("NFD", "un café à l'été"), "un café à l'été"),
        ("ένας σκύλος τρέχει", "ένας σκύλος τρέχει"),
        ("एक कुत्ता दौड़ता है।", "एक कुत्ता दौड़ता है"),
        ("سگ می\u200cدود", "سگ می\u200cدود"),
        ("강아지가 달린다", "강아지가 달린다"),
        ("¿Qué «pasa»?\u00a0x² 50%", "qué pasa x² 50%"),
        ("NASA 's t-shirt <unk>", "NASA 's t-shirt <unk>"),
        ("İstanbul sokağı", "İstanbul sokağı"),
    ],
)
def test_text_comes_back_intact(typed, written):
    known = vocabulary.build([typed])
    (numbers,) = vocabulary.encode([typed], known)
    assert " ".join(known[n - 2] for n in numbers[:-1]) == written
    assert numbers[-1] == vocabulary.END


@given(st.lists(st.text(max_size=12), min_size=1, max_size=4))
def test_a_small_set_has_no_unknown_word(captions):
    rows = vocabulary.encode(captions, vocabulary.build(captions))
    assert all(vocabulary.UNKNOWN not in row for row in rows)


def test_cases_share_a_word_and_rare_words_are_unknown():
    known = vocabulary.build(["a Dog runs", "a dog sits", "a dog runs"] * 50 + ["a zebra"])
    assert known == ["a", "dog", "runs", "sits"]
    assert vocabulary.encode(["A DOG zebra"], known)[0].tolist() == [2, 3, 1, 0]


def test_a_missing_tensorflow_text_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_text", None)
    with pytest.raises(ValueError, match=r"need tensorflow-text.* work without it"):
        vocabulary.build(["a dog"])


def test_unusable_captions_are_named_and_skipped():
    given = [["a", " . "], "b", None, "", ["word " * (words.MAX_WORDS + 1)], [b"c", "x" * 3000]]
    with pytest.warns(UserWarning, match=r"(?s)image 0, which is empty.*4, which has 101 words.*5"):
        assert check_captions(given, 6).tolist() == [["a"], ["b"], [], [], [], ["c"]]


@pytest.mark.parametrize(
    ("given", "found"), [(None, "none"), ("ab", "a str"), ([["a"]], "1 entries"), ([1, 2], "1 for")]
)
def test_what_is_no_list_of_captions(given, found):
    with pytest.raises(ValueError, match=f"Expected a list of strings .* Found {found}"):
        check_captions(given, 2)


def test_rows_hold_whole_captions_in_a_changing_order():
    captions = check_captions([["a b", "c"], []], 2)

    def seen(length, pack):
        rows = CaptionRows(captions, ["a", "b", "c"], length, pack, seed=0)
        assert (rows(np.arange(2), 3)[1] == -1).all()
        return {tuple(rows(np.arange(2), step)[0]) for step in range(20)}

    assert seen(4, pack=True) == {(2, 3, 0, 4), (4, 0, 2, 3)}
    assert seen(4, pack=False) == {(2, 3, 0, -1), (4, 0, -1, -1)}
