"""BLEU, ROUGE-L and CIDEr, with the conventions of the COCO scorer, whose figures they give.

Each takes one sentence for each image, and that image's references. A sentence is a list of words.
"""

import collections
import math
from collections.abc import Sequence

import numpy as np

Words = Sequence[str]
Phrases = collections.Counter[tuple[str, ...]]
_LENGTHS = (1, 2, 3, 4)
# ROUGE-L weighs recall this much more than precision. CIDEr forgives about so many words of length.
_BETA, _SIGMA = 1.2, 6.0


def _phrases(words: Words, length: int) -> Phrases:
    return collections.Counter(zip(*(words[start:] for start in range(length)), strict=False))


def bleu(sentences: Sequence[Words], references: Sequence[Sequence[Words]]) -> list[float]:
    """Give BLEU-1 to BLEU-4 of the whole set (Papineni et al., 2002)."""
    matched, said, due = np.full(len(_LENGTHS), 1e-15), np.full(len(_LENGTHS), 1e-9), 0
    for words, own in zip(sentences, references, strict=True):
        due += min((abs(len(each) - len(words)), len(each)) for each in own)[1]
        for place, length in enumerate(_LENGTHS):
            found, allowed = _phrases(words, length), Phrases()
            for each in own:
                allowed |= _phrases(each, length)
            matched[place] += (found & allowed).total()
            said[place] += found.total()
    brevity = math.exp(min(0, 1 - due / said[0]))
    return (brevity * np.cumprod(matched / said) ** (1 / np.array(_LENGTHS))).tolist()


def _longest_in_common(words: Words, others: Words) -> int:
    """Count the words of the longest sequence that both have in order, with gaps or without."""
    row = [0] * (len(others) + 1)
    for word in words:
        above, row = row, [0]
        for place, other in enumerate(others):
            row.append(above[place] + 1 if word == other else max(above[place + 1], row[-1]))
    return row[-1]


def rouge_l(sentences: Sequence[Words], references: Sequence[Sequence[Words]]) -> np.ndarray:
    """Give each image's ROUGE-L (Lin, 2004)."""

    def of_image(words: Words, own: Sequence[Words]) -> float:
        if not any(common := [_longest_in_common(words, each) for each in own]):
            return 0.0
        precision = max(common) / len(words)
        recall = max(count / len(each) for count, each in zip(common, own, strict=True) if count)
        return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)

    return np.array([of_image(*pair) for pair in zip(sentences, references, strict=True)])


def cider(sentences: Sequence[Words], references: Sequence[Sequence[Words]]) -> np.ndarray:
    """Give each image's CIDEr-D (Vedantam et al., 2015). A phrase counts by its rarity here."""
    images_with = collections.Counter(
        phrase
        for own in references
        for phrase in {p for each in own for length in _LENGTHS for p in _phrases(each, length)}
    )

    def weighed(words: Words, length: int) -> dict[tuple[str, ...], float]:
        return {
            phrase: count * math.log(len(references) / max(1, images_with[phrase]))
            for phrase, count in _phrases(words, length).items()
        }

    def likeness(words: Words, reference: Words, length: int) -> float:
        said, due = weighed(words, length), weighed(reference, length)
        shared = sum(
            min(said[phrase], due[phrase]) * due[phrase] for phrase in said if phrase in due
        )
        sizes = math.hypot(*said.values()) * math.hypot(*due.values())
        return (
            shared / (sizes or 1) * math.exp(-((len(words) - len(reference)) ** 2) / 2 / _SIGMA**2)
        )

    return 10 * np.array(
        [
            np.mean([likeness(words, each, length) for each in own for length in _LENGTHS])
            for words, own in zip(sentences, references, strict=True)
        ]
    )
