"""One draw of a simulated problem, through the product's folds, calibration and thresholds."""

import measures
import numpy as np
from scipy import special
from worlds import World

from dgdn_runtime.rule import Rule
from keras_dgdn.data.images import Grouping
from keras_dgdn.judging import calibration, cross_validation
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.learning import linear

_NEW_IMAGES = 20_000


def draw(world: World, seed: int) -> measures.Figures:
    """Draw labels, learn from them, and measure every promise on new images."""
    random, classes = np.random.default_rng(seed), len(world.shares)
    (x, y, units), new = world.draw(world.labels, random), world.draw(_NEW_IMAGES, random)
    sizes = np.log(np.bincount(y, minlength=classes) + 1)
    kernel, bias, held = cross_validation.calibrated(
        x,
        y,
        y,
        Grouping(units, np.ones(len(y), bool)),
        lambda rows: linear.refined(x[rows], y[rows], np.ones(len(rows)), 30, None),
        lambda scores, rows: calibration.fit_factor_and_prior(scores, y[rows], sizes),
        lambda logits: special.softmax(logits, axis=1),
    )
    if world.validation:
        x, y, units = world.draw(world.validation, random)
        answers = special.softmax(x @ kernel + bias, axis=1)
        held = HeldOut(answers, y, units, np.arange(len(y)), VALIDATION)
    assert held
    answers = special.softmax(new.x @ kernel + bias, axis=1)
    found = measures.of_classifier(held, Rule(), answers, new.y, 0)
    # An image's novelty is its distance from the origin. An unusual image lies half again as far.
    seen, usual = (np.linalg.norm(each, axis=1) for each in (x, new.x))
    return found | measures.of_novelty(seen, units, usual, 1.5 * usual)
