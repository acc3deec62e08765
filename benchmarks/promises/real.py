"""Draws of labels from a real set, through the solver that `dgdn train` uses on a backbone."""

from pathlib import Path

import numpy as np

from benchmarks.common.closed_form import classified
from benchmarks.promises import measures
from benchmarks.sets.real import image_set
from keras_dgdn.data.images import Grouping
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.learning import density, describing, limits
from keras_dgdn.targets import roles

_LABELS, _RARE_LABELS, _RARE_SHARE = 150, 400, 0.06
_MOST_IMAGES, _NOVELTY_IMAGES = 700, 100


class RealSet:
    """A folder with `images` and `labels.csv`. Its first class is the one that must be found.

    The promises are about new images that are like the labeled ones. So the set's own splits are
    joined, and its groups are halved at random for every draw. With `rare`, each draw is
    repeated with few images of the first class.
    """

    def __init__(self, folder: Path, source: str, rare: bool = False) -> None:
        self._name, self._with_rare = folder.name.capitalize(), rare
        data = image_set(folder, source)
        assert data.test
        backbone, both = PatchBackbone.of(source, data.image_shape), (data.train, data.test)
        self._cache = open_cache(backbone, data.preprocessing)
        self._names, self._classes = data.class_names, len(data.class_names)
        self._widths = density.widths(backbone)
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

    def _measured(
        self, seen: np.ndarray, labeled: np.ndarray, new: np.ndarray, times: np.ndarray | int = 1
    ) -> measures.Figures:
        """Learn from the `labeled` places among the rows `seen`. A new row counts so many times."""
        y = np.full(len(seen), -1)
        y[labeled] = self._y[seen[labeled]]
        given = self._x[seen], y, self._grouping(seen), self._names
        answers, found = classified(self._cache, *given, self._x[new])
        assert found.held_out
        rule, truth = measures.plain_rule(y, self._classes), self._y[new].repeat(times)
        return measures.of_classifier(found.held_out, rule, answers.repeat(times, axis=0), truth, 0)

    def _novelty(self, seed: int) -> measures.Figures:
        """Model the last class alone. The images of the other classes are unusual."""
        usual = self._y == self._classes - 1
        seen, new = self._split(np.flatnonzero(usual), _NOVELTY_IMAGES, seed)
        unusual = self._split(np.flatnonzero(~usual), _NOVELTY_IMAGES, seed)[0]
        good = np.full(len(seen), roles.GOOD)
        found = describing.fit(self._cache, self._x[seen], self._grouping(seen), roles=good)
        features = (self._cache.on_demand(self._x[rows]) for rows in (new, unusual))
        scores = (describing.descriptions(found.density, each)[:, -1] for each in features)
        held = limits.without_strays(found.descriptions[:, -1], measures.FALSE_ALARMS)
        return measures.of_novelty(held, self._units[seen], *scores)

    def _rare(self, seen: np.ndarray, new: np.ndarray, seed: int) -> measures.Figures:
        """Make the first class rare, by dropping training images and repeating the new others."""
        random, odds = np.random.default_rng(seed), _RARE_SHARE / (1 - _RARE_SHARE)
        rare, own = self._y[seen] == 0, self._y[new] == 0
        kept = ~rare | (random.random(len(rare)) < odds * (~rare).sum() / rare.sum())
        times = np.where(own, 10, round(10 * own.sum() / (~own).sum() / odds))
        return self._measured(seen[kept], random.permutation(kept.sum())[:_RARE_LABELS], new, times)

    def halves(self, seed: int) -> list[np.ndarray]:
        """Give the rows to learn from in one draw, and those that are new."""
        return self._split(np.arange(len(self._y)), _MOST_IMAGES, seed)

    def draw(self, seed: int) -> dict[str, measures.Figures]:
        """Label some images at random, and measure every promise."""
        seen, new = self.halves(seed)
        labeled = np.random.default_rng(seed).permutation(len(seen))[:_LABELS]
        found = {self._name: self._measured(seen, labeled, new) | self._novelty(seed)}
        if self._with_rare:
            found[f"{self._name}, rare defects"] = self._rare(seen, new, seed)
        return found
