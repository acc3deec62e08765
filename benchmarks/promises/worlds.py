"""Simulated problems, in which the truth about a model can be measured on many new images."""

import dataclasses
from typing import NamedTuple

import numpy as np

# A description has a stage's summary, two poolings and the surprise.
WIDTHS = (8, 2, 2, 1)


class Sample(NamedTuple):
    """The descriptions of some images, their classes, and a number for each one's group."""

    x: np.ndarray
    y: np.ndarray
    units: np.ndarray


@dataclasses.dataclass(frozen=True)
class World:
    """Classes that are Gaussian clouds. Class 0 is the one that must be found.

    Attributes:
        labels: How many images are labeled.
        distance: How far apart the classes are, in standard deviations.
        shares: How common each class is.
        sizes: The sizes that a group may have. Its images share a class and most of their noise.
        harder: How much closer the classes are in the largest groups.
        wrong_labels: The share of the groups whose class is drawn anew, whatever they show.
        validation: If above 0, the model is judged on so many more labels, and not by folds.
    """

    labels: int
    distance: float
    shares: tuple[float, ...] = (0.5, 0.5)
    sizes: tuple[int, ...] = (1,)
    harder: float = 0.0
    wrong_labels: float = 0.0
    validation: int = 0

    def draw(self, count: int, random: np.random.Generator) -> Sample:
        """So many images, in new groups."""
        sizes, classes, width = random.choice(self.sizes, count), len(self.shares), sum(WIDTHS)
        units = np.repeat(np.arange(count), sizes)[:count]
        shown, other = random.choice(classes, (2, count), p=self.shares)
        y = np.where(random.random(count) < self.wrong_labels, other, shown)
        reach = self.distance / np.sqrt(2) * (1 - self.harder * (sizes == max(self.sizes)))
        centres = reach[:, None] * np.eye(classes, width)[shown]
        shared, own = random.normal(size=(2, count, width))
        x = (centres + np.sqrt(0.8) * shared)[units] + np.sqrt(0.2) * own
        return Sample(x.astype("float32"), y[units], units)


WORLDS = {
    "Strong": World(150, 4.5),
    "Errs on a tenth": World(150, 2.7),
    "Weak": World(300, 1.4),
    "Weak, 1,000 labels": World(1000, 1.7),
    "Wrong labels": World(300, 4.0, wrong_labels=0.12),
    "Five classes": World(200, 3.5, (0.2,) * 5),
    "Groups of six": World(900, 2.8, sizes=(6,)),
    "Uneven groups": World(900, 3.6, sizes=(1, 2, 3, 18), harder=0.3),
    "Rare class": World(800, 2.8, (0.04, 0.96)),
    "Rare class in groups": World(2400, 2.8, (0.05, 0.6, 0.35), sizes=(4,)),
    "Validation split": World(100, 2.8, validation=150),
    "Validation in groups": World(300, 2.8, (0.2, 0.8), sizes=(4,), validation=600),
}
