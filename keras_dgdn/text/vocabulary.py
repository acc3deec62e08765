"""Building a vocabulary from captions, and turning captions into its numbers."""

import collections
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.metadata import ATTACHED
from keras_dgdn.text.words import in_pieces, without_punctuation

# The first two numbers. The words follow, the most common first.
END, UNKNOWN = 0, 1
MAX_SIZE = 10_000
# Words seen fewer times than this are left out, as far as the rest still make up `_COVERED` of
# the text. A small set of captions thus keeps every word.
_LEAST_COUNT, _COVERED = 5, 0.97


def require_tensorflow_text() -> Any:
    """The tensorflow-text module, or an error that says what is missing."""
    try:
        import tensorflow_text
    except Exception as error:  # Beside another TensorFlow it fails with other errors too.
        raise InputError(
            f"Training on captions, and perplexity, need tensorflow-text, which cannot be imported "
            f"({error}). It has wheels for Linux and for Apple silicon; on Windows, use WSL. "
            "Labels, and captioning with a trained model, work without it."
        ) from None
    return tensorflow_text


def _texts(tensor: Any) -> list[str]:
    return [each.decode() for each in tensor.numpy()]


def _between_spaces(captions: Sequence[str]) -> list[list[str]]:
    text = require_tensorflow_text()
    if not captions:
        return []
    # The tokenizer cuts through a space of several bytes, such as a no-break one.
    encoded = [" ".join(caption.split()).encode(errors="replace") for caption in captions]
    tokens = text.WhitespaceTokenizer().tokenize(text.normalize_utf8(encoded, "NFC"))
    flat = iter(_texts(tokens.flat_values))
    return [without_punctuation(itertools.islice(flat, n)) for n in tokens.row_lengths().numpy()]


def tokenize(captions: Sequence[str]) -> list[list[str]]:
    """Each caption's words as they are written, with composed accents."""
    return list(map(in_pieces, _between_spaces(captions)))


def _folded(words: Sequence[str]) -> dict[str, str]:
    """For each word, the form that it shares with its other cases and widths."""
    distinct = list(dict.fromkeys(words))
    folded = _texts(require_tensorflow_text().case_fold_utf8(distinct)) if distinct else []
    return dict(zip(distinct, folded, strict=True))


def build(captions: Sequence[str]) -> list[str]:
    """The vocabulary of these captions, without the two first entries.

    Folding would turn "Straße" into "strasse", so a word is kept in its most common spelling. A
    caption's first word has a capital for its place alone, and counts only if no other does.
    """
    sentences = tokenize(captions)
    folded = _folded([word for words in sentences for word in words])
    counts = collections.Counter(folded[word] for words in sentences for word in words)
    first = collections.Counter(words[0] for words in sentences if words)
    later = collections.Counter(word for words in sentences for word in words[1:])
    spelling = {folded[word]: word for word, _ in reversed(first.most_common())}
    lowered = {key: word.lower() for key, word in spelling.items() if word[1:] == word.lower()[1:]}
    refolded = _folded(list(lowered.values()))
    spelling |= {key: word for key, word in lowered.items() if refolded[word] == key}
    spelling |= {folded[word]: word for word, _ in reversed(later.most_common())}
    least = next(
        least
        for least in range(_LEAST_COUNT, 0, -1)
        if sum(n for n in counts.values() if n >= least) >= _COVERED * counts.total()
    )
    ranked = sorted(counts, key=lambda key: (-counts[key], key))[:MAX_SIZE]
    return [spelling[key] for key in ranked if counts[key] >= least]


def encode(captions: Sequence[str], vocabulary: Sequence[str]) -> list[np.ndarray]:
    """Each caption's numbers, closed by `END`. A stored vocabulary may have only whole words."""
    has_pieces = any(word.startswith(ATTACHED) for word in vocabulary)
    sentences = (tokenize if has_pieces else _between_spaces)(captions)
    folded = _folded([*vocabulary, *(word for words in sentences for word in words)])
    numbers = {folded[word]: number for number, word in enumerate(vocabulary, start=2)}
    return [
        np.array([*(numbers.get(folded[word], UNKNOWN) for word in words), END], "int32")
        for words in sentences
    ]


def fingerprint(vocabulary: Sequence[str]) -> np.ndarray:
    """Eight bytes that change with any word or its place, as floats that weights can hold."""
    digest = hashlib.sha256("\n".join(vocabulary).encode()).digest()[:8]
    return np.frombuffer(digest, "uint8").astype("float32")
