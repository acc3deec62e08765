"""One draw of a simulated problem, through the product's learner, calibration and thresholds."""

import numpy as np
from scipy import special

from benchmarks.promises import measures
from benchmarks.promises.worlds import WIDTHS, WORLDS
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping
from keras_dgdn.judging import solving
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.learning.linear import Effort
from keras_dgdn.learning.parts import Parts

_NEW_IMAGES = 20_000
# Few labels weigh the parts of a description, since that step would take most of the time.
_EFFORT = Effort(judges=20)


def draw(name: str, seed: int) -> dict[str, measures.Figures]:
    """Draw labels, learn from them, and measure every promise on new images."""
    world, random = WORLDS[name], np.random.default_rng(seed)
    classes = len(world.shares)
    (x, y, units), new = world.draw(world.labels, random), world.draw(_NEW_IMAGES, random)
    folds, rule = Folds.of(y, Grouping(units, y >= 0)), measures.plain_rule(y, classes)
    parts = Parts.described(x, WIDTHS)
    kernel, bias, held = solving.classifier(parts, y, classes, folds, effort=_EFFORT)
    if world.validation:
        x, y, units = world.draw(world.validation, random)
        answers = special.softmax(x @ kernel + bias, axis=1)
        held = HeldOut(answers, y, units, np.arange(len(y)), VALIDATION)
    assert held
    answers = special.softmax(new.x @ kernel + bias, axis=1)
    found = measures.of_classifier(held, rule, answers, new.y, 0)
    # An image's novelty is its distance from the origin. An unusual image lies half again as far.
    seen, usual = (np.linalg.norm(each, axis=1) for each in (x, new.x))
    return {name: found | measures.of_novelty(seen, units, usual, 1.5 * usual)}
