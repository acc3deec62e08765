"""Looking for signs that the labels behind a classifier's estimate are not a fair sample."""

import numpy as np

from keras_dgdn.data.images import UNLABELED, ImageSet, Split
from keras_dgdn.features import sketches
from keras_dgdn.judging import fairness
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.judging.outcome import Outcome
from keras_dgdn.learning.parts import evening
from keras_dgdn.report.presenter import Trained

UNFAIR = (
    "The labeled images differ clearly from the unlabeled ones, so they were not picked at random "
    "from the same images. The model's error on other images may be far from this estimate, and "
    "its thresholds may not hold. Label some images at random, and keep the rest for training "
    "alone by writing `model` in their column `picked`."
)
ALL_PICKED = (
    "A model picked every labeled image, so they are no fair sample and none can judge this model. "
    "Label some images at random too."
)


def _sketched(data: ImageSet, *images: tuple[Split, np.ndarray]) -> list[np.ndarray]:
    """Tiny copies of the images, and their textures. Unlike codes, these have seen no label."""
    batches = [
        sketches.describe(data.preprocessing.to_unit(split.x[rows[start : start + 32]]))
        for split, rows in images
        for start in range(0, len(rows), 32)
    ]
    copies, *textures = (np.vstack(part) for part in zip(*batches, strict=True))
    return [copies, np.hstack([part * evening(part.std(axis=0)) for part in textures])]


def _differ(trained: Trained, held: HeldOut, judges: Outcome, training: Outcome) -> bool:
    """`judges` has the final model's outputs for the images that gave the `held` answers."""
    _, in_held, in_judges = np.intersect1d(held.rows, judges.rows, return_indices=True)
    units, fair = training.split.files.subset(training.rows).grouping()
    own_units = units[in_judges] if judges is training else -1 - held.units[in_held]
    own = fairness.one_of_each_unit(np.arange(len(in_held)), own_units)
    # The images that a model picked were taken out of the same pool, so they belong with it.
    pool = (training.split.y[training.rows] == UNLABELED) | ~fair
    others = fairness.one_of_each_unit(np.flatnonzero(pool), units)
    if min(len(own), len(others)) < fairness.LEAST_IMAGES:
        return False
    if trained.model.backbone:
        views = [
            np.vstack([judges.code[in_judges[own]], training.code[others]]),
            np.vstack([held.probabilities[in_held[own]], training.probabilities[others]]),
        ]
    else:  # A network is surer of the unlabeled images that it trained on than of any others.
        labeled = judges.split, judges.rows[in_judges[own]]
        views = _sketched(trained.data, labeled, (training.split, training.rows[others]))
    both, first = np.append(own_units[own], units[others]), np.arange(len(views[0])) < len(own)
    return any(fairness.difference(points, first, both).is_clear for points in views)


def doubts(trained: Trained, training: Outcome, validation: Outcome | None) -> list[str]:
    """Give any warning, from the answers for some training images and for the validation split."""
    held, train = trained.model.decider.held_out, trained.data.train
    if not held:
        rows = train.labeled()
        unjudged = len(rows) and not trained.data.test
        return (
            [ALL_PICKED] if unjudged and not train.files.subset(rows).grouping().fair.any() else []
        )
    judges = validation if held.method == VALIDATION else training
    return [UNFAIR] if judges and _differ(trained, held, judges, training) else []
