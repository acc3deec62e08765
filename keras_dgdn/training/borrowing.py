"""Captions for uncaptioned images, borrowed from the captioned ones that look like them.

From a few hundred images, a regression learns which words go with which features better than a
caption head does, but it writes no sentence. So it picks the given captions that have the words it
expects, and joins the start of one to the end of another where that fits better still. The head
then learns from those too.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from dgdn_runtime.metadata import joined
from keras_dgdn.data.images import sample
from keras_dgdn.learning import ridge
from keras_dgdn.text import vocabulary

Words = tuple[str, ...]

# Captions are borrowed where so many images have any, and several times as many have none.
_LEAST_LENDERS, _MOST_LENDERS, _OUTNUMBERED, _MOST_BORROWERS = 50, 2000, 3, 20_000
_LONGEST_PHRASE, _JOINED, _RIDGE = 4, 12, 1.0
# The images whose captions were given fill this share of the batches.
_GIVEN_SHARE = 0.15
# What all the images have in common counts only this much, so that captions stay specific.
_USUAL = 0.6
# As in CIDEr, a caption counts less if its length is about this far from the others'.
_LENGTH_GAP = 6


class Borrowed(list[str]):
    """An image's captions, where nobody wrote them for it."""


def _phrases(words: Words) -> list[set[Words]]:
    lengths = range(1, _LONGEST_PHRASE + 1)
    return [{words[i : i + n] for i in range(len(words) - n + 1)} for n in lengths]


class _Phrases:
    """Captions as vectors whose products are about their CIDEr. A rare phrase counts more."""

    def __init__(self, captions: Sequence[Sequence[Words]]) -> None:
        each = (
            sorted({p for words in own for n in _phrases(words) for p in n}) for own in captions
        )
        images = collections.Counter(itertools.chain.from_iterable(each))
        self._numbers = {phrase: number for number, phrase in enumerate(images)}
        self._weights = np.log((len(captions) + 1) / np.array([*images.values(), 1]))
        lengths = np.bincount([len(words) for own in captions for words in own])
        gaps = np.arange(2 * len(lengths))[:, None] - np.arange(len(lengths))
        self.by_length = np.exp(-np.square(gaps / _LENGTH_GAP) / 2) @ lengths / lengths.sum()

    def vectors(self, captions: Sequence[Words]) -> sparse.csr_array:
        """A row for each caption. The last column is for phrases that no given caption has."""
        new = len(self._numbers)
        parts = [[self._numbers.get(p, new) for p in n] for c in captions for n in _phrases(c)]
        rows = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        columns = np.fromiter(itertools.chain.from_iterable(parts), int)
        values = self._weights[columns]
        values /= np.sqrt(np.bincount(rows, np.square(values)))[rows]
        return sparse.csr_array(
            (values, (rows // _LONGEST_PHRASE, columns)), (len(captions), new + 1)
        )


def _joined(captions: Sequence[Words]) -> list[Words]:
    """The captions, and the start of each with the end of another, from a word that both have."""
    places = collections.defaultdict(list)
    for words in captions:
        for i, word in enumerate(words[1:], start=1):
            places[word].append((words[:i], words[i:]))
    pairs = (pair for own in places.values() for pair in itertools.product(own, repeat=2))
    longest = max(map(len, captions))
    found = {first[0] + second[1] for first, second in pairs}
    return sorted({*captions, *(words for words in found if len(words) <= longest)})


def _points(features: Any, rows: np.ndarray, channels: int) -> np.ndarray:
    """Each image's summary, and the mean and the largest values of its map, at length one."""
    found = []
    for start in range(0, len(rows), 256):
        maps = (some := features[rows[start : start + 256]]).reshape(len(some), -1, channels)
        found.append(np.hstack([maps[:, 0], maps.mean(axis=1), maps.max(axis=1)]))
    points = np.concatenate(found)
    points = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-6)
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)


def applies(captioned: int, images: int, count: int) -> bool:
    """Whether captions are borrowed, on a backbone, by a recipe that asks for `count` an image."""
    most = min(_MOST_LENDERS, (images - captioned) / _OUTNUMBERED)
    return bool(count) and _LEAST_LENDERS <= captioned <= most


def weights(y: np.ndarray) -> np.ndarray | None:
    """How often each image is to come up, or None if no caption is borrowed."""
    borrowed = np.array([isinstance(own, Borrowed) for own in y])
    if not borrowed.any():
        return None
    given = np.count_nonzero(list(map(len, y[~borrowed])))
    return np.where(borrowed, (1 - _GIVEN_SHARE) / borrowed.sum(), _GIVEN_SHARE / given)


def borrow(features: Any, channels: int, y: np.ndarray, count: int) -> np.ndarray:
    """`y`, with `count` captions for each image that has none, if that `applies`."""
    has = np.array([bool(own) for own in y])
    lenders, others = np.flatnonzero(has), sample(np.flatnonzero(~has), _MOST_BORROWERS)
    if not applies(len(lenders), len(y), count):
        return y
    points = _points(features, np.append(lenders, others), channels)
    nearness = np.exp(points @ points[: len(lenders)].T - 1)
    shares = ridge.solve(nearness[: len(lenders)], nearness[len(lenders) :].T, _RIDGE).T
    shares += (_USUAL - shares.sum(axis=1, keepdims=True)) / len(lenders)

    split = iter(vocabulary.tokenize([text.lower() for own in y[lenders] for text in own]))
    words = [[tuple(next(split)) for _ in own] for own in y[lenders]]
    given, phrases = list(itertools.chain.from_iterable(words)), _Phrases(words)
    counts, distinct = np.array(list(map(len, words))), sorted(set(given))
    owners = np.repeat(np.arange(len(lenders)), counts), np.arange(len(given))
    by_image = sparse.csr_array((np.repeat(1 / counts, counts), owners)) @ phrases.vectors(given)
    vectors = phrases.vectors(distinct)
    suitable, wider = phrases.by_length[list(map(len, distinct))], y.copy()
    for row, own in zip(others, shares, strict=True):
        expected = own @ by_image
        best = np.argsort(-(vectors @ expected) * suitable, kind="stable")[:_JOINED]
        offered = _joined([distinct[number] for number in best])
        fit = phrases.vectors(offered) @ expected * phrases.by_length[list(map(len, offered))]
        wider[row] = Borrowed(joined(offered[n]) for n in np.argsort(-fit, kind="stable")[:count])
    return wider
