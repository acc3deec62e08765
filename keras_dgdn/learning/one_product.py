"""Fitting the modes of one product, and judging each of its images by modes that never saw it."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Images
from keras_dgdn.learning import limits, modes, twins
from keras_dgdn.learning.density import Density, Mixture, calm
from keras_dgdn.learning.modes import Modes
from keras_dgdn.targets.roles import GOOD, LEAST_GOOD, UNKNOWN
from keras_dgdn.tracing import numpy_ops

FOLDS = 4
_BATCH_IMAGES, _BATCH_VALUES = 16, 2**21
# An unlabeled image is learned from if it is less surprising than this share of the good ones.
_ADMITTED = 0.75
# The full mixture draws a patch in proportion to this power of its distance in the small one, so
# that it spends few of its modes on a plain background.
_PREFERENCE = 1.5
# An image that a person has passed after a false alarm gives at most so many modes of its own.
_PASSED_PATCHES, _MOST_PASSED = 64, 2048
# Each place has a mean of its own, drawn toward that of all places as by this many more images.
_MEAN_PRIOR = 5


class Size(NamedTuple):
    """How many patches a mixture is fitted to, and the arguments of `modes.fit`."""

    patches: int
    modes: int
    rare_too: bool


ROUGH, FULL = Size(16_000, 512, False), Size(52_000, 2048, True)
# An image with more patches than this shows more detail, which takes more modes.
FINE, _FINE_ABOVE = Size(120_000, 4096, True), 512
# Where the images hold the defects too, more modes than this would learn those.
COMMON = Size(16_000, 8, False)


def batches(features: Images, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give these rows a few at a time, each time with their features."""
    size = max(1, min(_BATCH_IMAGES, _BATCH_VALUES // features.shape[1]))
    return (
        (some, features[some]) for some in filter(len, np.split(rows, range(size, len(rows), size)))
    )


def place_means(features: Images, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Give the mean patch of each place, and every image's summaries."""
    sums, summaries, size = np.zeros(shape), [], shape[0] * shape[1]
    for _, some in batches(features, np.arange(len(features))):
        sums += some[:, -size:].sum(axis=0).reshape(shape)
        summaries.append(some[:, :-size].copy())
    means = (sums + _MEAN_PRIOR * sums.mean(axis=0) / len(features)) / (len(features) + _MEAN_PRIOR)
    return means.astype("float32"), np.vstack(summaries)


class Judged(NamedTuple):
    """Each image's description and its patches' log distances, on no scale yet."""

    descriptions: np.ndarray
    distances: np.ndarray

    @property
    def surprise(self) -> np.ndarray:
        """The last value of each description."""
        return self.descriptions[:, -1]


class Fitted(NamedTuple):
    """A product's modes and its `Mixture.lines`, its images' descriptions, and which are strays."""

    modes: Modes
    lines: list[float]
    descriptions: np.ndarray
    strays: np.ndarray


def _turns(folds: Folds, good: np.ndarray) -> np.ndarray:
    """Each image's fold. Every fold has some good images, and the others follow their groups."""
    turns = np.zeros(len(good), int)
    for rows in filter(len, (np.flatnonzero(good), np.flatnonzero(~good))):
        for turn, part in enumerate(folds.subset(rows).of_images(FOLDS)):
            turns[rows[part]] = turn
    of_group = np.full(folds.units.max() + 1, -1)
    of_group[folds.units[good]] = turns[good]
    return np.where(good | (of_group[folds.units] < 0), turns, of_group[folds.units])


@dataclasses.dataclass
class Product:
    """The training images of one product.

    Attributes:
        features: The backbone's features of each.
        roles: The role of each.
        folds: Which of them belong together. A good image that is not `fair` was picked by a model
            or added as a correction. A person has looked at it, so it is no stray, and since it is
            no fair sample it sets no threshold.
        means: Those of the `Density`.
        worst: How many patches make an image's surprise.
    """

    features: Images
    roles: np.ndarray
    folds: Folds
    means: np.ndarray
    worst: int

    def __post_init__(self) -> None:
        self.good = self.roles == GOOD
        self.turns, fair = _turns(self.folds, self.good), self.good & self.folds.fair
        self.judges = fair if fair.sum() >= LEAST_GOOD else self.good
        self._sources = [(self.features, np.arange(len(self.roles)))]
        self._preference = np.zeros((len(self.roles), 1))
        self._parts = np.arange(len(self.roles))  # The photos of one part share a number.

    def add_copies(self, features: Images, owners: np.ndarray) -> None:
        """Learn from changed copies too. Each is hidden whenever the image that `owners` has is."""
        self._sources.append((features, owners))

    def _patches(self, features: np.ndarray) -> np.ndarray:
        return features[:, -self.means.size :].reshape(-1, *self.means.shape)

    def _sample(self, learned: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """About so many patches of the `learned` images, and the image that each belongs to."""
        random, places = np.random.default_rng(0), len(self.means)
        each = min(places, -(-count // sum(learned[owners].sum() for _, owners in self._sources)))
        patches, found = [], []
        for features, owners in self._sources:
            for rows, some in batches(features, np.flatnonzero(learned[owners])):
                lots = random.gumbel(size=(len(rows), places))
                lots += self._preference[rows] if features is self.features else 0
                drawn = np.argsort(-lots)[:, :each, None]
                patches += list(np.take_along_axis(self._patches(some), drawn, axis=1))
                found.append(owners[rows].repeat(each))
        return np.vstack(patches), np.concatenate(found)

    def _modes(
        self, patches: np.ndarray, owners: np.ndarray, size: Size, given: np.ndarray | None = None
    ) -> Modes:
        """Further photos of a part add no modes, or the mixture would learn each part by heart."""
        used = np.unique(owners)
        images = sum(np.isin(own, used).sum() for _, own in self._sources)
        distinct = images * len(self.means) * len(np.unique(self._parts[used])) // len(used)
        most = min(size.modes, distinct // modes.PATCHES_FOR_A_MODE)
        return modes.fit(patches, most, size.rare_too, given)

    def judge(self, fitted: Modes, features: Images, rows: np.ndarray) -> Judged:
        """Say what these modes make of some rows of any features."""
        mixture = Mixture.of([fitted], np.zeros((1, 1)), [[0, 1, 0, 1]], self.worst)
        density, found = Density(self.means, mixture), []
        for _, some in batches(features, rows):
            places = density.places(numpy_ops, some)
            found.append((density.describe(numpy_ops, some, places), places.log_surprise))
        return Judged(*map(np.concatenate, zip(*found, strict=True)))

    def in_turn(self, learned: np.ndarray, size: Size) -> Iterator[tuple[Modes, np.ndarray]]:
        """Give each fold's rows, after the modes of the `learned` images in the other folds."""
        patches, owners = self._sample(learned, size.patches)
        for turn in np.unique(self.turns):
            others = self.turns[owners] != turn
            others |= not others.any()
            fitted = self._modes(patches[others], owners[others], size)
            yield fitted, np.flatnonzero(self.turns == turn)

    def _held_out(self, learned: np.ndarray, size: Size) -> Judged:
        found = [
            self.judge(each, self.features, rows) for each, rows in self.in_turn(learned, size)
        ]
        order = np.argsort(np.argsort(self.turns, kind="stable"))
        return Judged(*(np.concatenate(parts)[order] for parts in zip(*found, strict=True)))

    def _strays(self, judged: Judged) -> np.ndarray:
        return self.judges & (judged.surprise > limits.stray_above(judged.surprise[self.judges]))

    def _passed(self, judged: Judged) -> np.ndarray | None:
        """The surprising patches of the good images that a person has looked at."""
        found, usual = [], np.median(judged.surprise[self.judges])
        for row in np.flatnonzero(self.good & ~self.judges):
            places = np.argsort(-judged.distances[row])[:_PASSED_PATCHES]
            places = places[judged.distances[row, places] > usual]
            found.append(self._patches(self.features[[row]])[0, places])
        return np.vstack(found)[-_MOST_PASSED:] if found else None

    def _fitted(self, final: Modes, judged: Judged, strays: np.ndarray) -> Fitted:
        line = limits.line(judged.surprise[self.judges])
        usual, factor = limits.line(calm(numpy_ops, judged.distances[self.judges]))
        judged.surprise[:] = limits.on_line(judged.surprise, *line)
        return Fitted(final, [*line, usual, limits.LIMIT / factor], judged.descriptions, strays)

    def fit_to_all(self) -> Fitted:
        """Fit a small mixture to the common looks of all the images."""
        final = modes.fit(self._sample(self.good, COMMON.patches)[0], *COMMON[1:])
        return self._fitted(final, self._held_out(self.good, COMMON), np.zeros_like(self.good))

    def keep_twins_together(self) -> None:
        """From now on, hide the photos of one part together, even if no group says so."""
        common = modes.fit(self._sample(self.good, ROUGH.patches)[0], *ROUGH[1:])
        some = batches(self.features, np.arange(len(self.good)))
        grains = np.vstack([twins.grain(common, self._patches(each)) for _, each in some])
        units, self._parts = (
            twins.joined(each, grains) for each in (self.folds.units, self._parts)
        )
        self.turns = _turns(dataclasses.replace(self.folds, units=units), self.good)

    def fit_to_good(self) -> Fitted:
        """Fit a full mixture to the good images, once a small one has found the strays."""
        rough = self._held_out(self.good, ROUGH)
        self._preference = _PREFERENCE * rough.distances
        usual = rough.surprise <= np.quantile(rough.surprise[self.judges], _ADMITTED)
        learned = (self.judges & ~self._strays(rough)) | ((self.roles == UNKNOWN) & usual)
        judged = self._held_out(learned, size := FINE if len(self.means) > _FINE_ABOVE else FULL)
        strays = self._strays(judged)
        patches, owners = self._sample((learned | self.good) & ~strays, size.patches)
        final = self._modes(patches, owners, size, self._passed(judged))
        return self._fitted(final, judged, strays)
