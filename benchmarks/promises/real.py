"""Draws of labels from a real set, through the solver that `dgdn train` uses on a backbone."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from benchmarks.promises import measures
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping
from keras_dgdn.data.reading import read_images
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.judging import solving
from keras_dgdn.learning import density, describing
from keras_dgdn.learning.parts import Parts

_LABELS, _RARE_LABELS, _RARE_SHARE = 150, 400, 0.06
_MOST_IMAGES, _NOVELTY_IMAGES = 700, 100


class _Half(NamedTuple):
    """The rows of half of a set's groups, and their descriptions."""

    rows: np.ndarray
    descriptions: np.ndarray


class RealSet:
    """A folder with `images` and `labels.csv`. Its first class is the one that must be found.

    The promises are about new images that are like the labeled ones. So the set's own splits are
    joined, and its groups are halved at random for every draw. With `rare`, each draw is
    repeated with few images of the first class.
    """

    def __init__(self, folder: Path, source: str, rare: bool = False) -> None:
        self._name, self._with_rare = folder.name.capitalize(), rare
        with warnings.catch_warnings(action="ignore"):
            data = read_images(
                folder / "images", folder / "labels.csv", backbone=source, validation=0
            )
        assert data.test
        backbone, both = PatchBackbone.of(source, data.image_shape), (data.train, data.test)
        self._cache = open_cache(backbone, data.preprocessing)
        self._widths, self._classes = density.widths(backbone), len(data.class_names)
        self._x = np.concatenate([each.x[:] for each in both])
        self._y = np.concatenate([each.y for each in both])
        first, second = (each.files.grouping().units for each in both)
        self._units = np.append(first, second + first.max() + 1)

    def _split(self, rows: np.ndarray, most: int, seed: int) -> list[np.ndarray]:
        """Halve these rows' groups, and keep at most so many images of each half."""
        random = np.random.default_rng(seed)
        groups, rows = random.permutation(np.unique(self._units[rows])), random.permutation(rows)
        first = np.isin(self._units[rows], groups[::2])
        return [np.sort(rows[own][:most]) for own in (first, ~first)]

    def _grouping(self, rows: np.ndarray) -> Grouping:
        return Grouping(self._units[rows], np.ones(len(rows), bool))

    def _described(
        self, seen: np.ndarray, *new: np.ndarray
    ) -> tuple[describing.Described, list[np.ndarray]]:
        """Fit the Gaussian to the rows that are `seen`, and describe the others by it."""
        found = describing.fit(self._cache, self._x[seen], self._grouping(seen))
        features = (self._cache.on_demand(self._x[rows]) for rows in new)
        return found, [describing.descriptions(found.density, each) for each in features]

    def _halved(self, seed: int) -> tuple[_Half, _Half]:
        first, second = self._split(np.arange(len(self._y)), _MOST_IMAGES, seed)
        described, (others,) = self._described(first, second)
        return _Half(first, described.descriptions), _Half(second, others)

    def _measured(
        self, seen: _Half, labeled: np.ndarray, new: _Half, times: np.ndarray | int = 1
    ) -> measures.Figures:
        """Learn from the `labeled` places of one half. Each new image counts so many `times`."""
        y = np.full(len(seen.rows), -1)
        y[labeled] = self._y[seen.rows[labeled]]
        parts, folds = Parts.described(seen.descriptions, self._widths), self._grouping(seen.rows)
        kernel, bias, held = solving.classifier(parts, y, self._classes, Folds.of(y, folds))
        assert held
        answers = special.softmax(new.descriptions @ kernel + bias, axis=1).repeat(times, axis=0)
        rule, truth = measures.plain_rule(y, self._classes), self._y[new.rows].repeat(times)
        return measures.of_classifier(held, rule, answers, truth, 0)

    def _novelty(self, seed: int) -> measures.Figures:
        """Model the last class alone. The images of the other classes are unusual."""
        usual = self._y == self._classes - 1
        seen, new = self._split(np.flatnonzero(usual), _NOVELTY_IMAGES, seed)
        unusual = self._split(np.flatnonzero(~usual), _NOVELTY_IMAGES, seed)[0]
        found, others = self._described(seen, new, unusual)
        scores = (each[:, -1] for each in others)
        return measures.of_novelty(found.surprise, self._units[seen], *scores)

    def _rare(self, seen: _Half, new: _Half, seed: int) -> measures.Figures:
        """Make the first class rare, by dropping training images and repeating the new others."""
        random, odds = np.random.default_rng(seed), _RARE_SHARE / (1 - _RARE_SHARE)
        rare, own = (self._y[half.rows] == 0 for half in (seen, new))
        kept = ~rare | (random.random(len(rare)) < odds * (~rare).sum() / rare.sum())
        times = np.where(own, 10, round(10 * own.sum() / (~own).sum() / odds))
        labeled = random.permutation(kept.sum())[:_RARE_LABELS]
        return self._measured(_Half(*(each[kept] for each in seen)), labeled, new, times)

    def draw(self, seed: int) -> dict[str, measures.Figures]:
        """Label some images at random, and measure every promise."""
        seen, new = self._halved(seed)
        labeled = np.random.default_rng(seed).permutation(len(seen.rows))[:_LABELS]
        found = {self._name: self._measured(seen, labeled, new) | self._novelty(seed)}
        if self._with_rare:
            found[f"{self._name}, rare defects"] = self._rare(seen, new, seed)
        return found
