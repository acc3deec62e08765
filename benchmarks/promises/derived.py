"""Whether the promises of students and of int8 files hold, and what they cost.

Usage: python -m benchmarks.promises.derived [data/tiles ...] [--draws N]

Without a folder, the problems are simulated. The held-out images and the thresholds are the
product's. A network takes minutes for each draw, so here a student is a ridge regression on its
teacher's logits, and rounding is a shrinking, a bias and noise in the logits.
"""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from benchmarks.common import flags
from benchmarks.promises import measures, real, worlds
from dgdn_runtime import InputError
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping
from keras_dgdn.judging import calibration, optimism, reserving, rounding, solving
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learning import describing
from keras_dgdn.learning.linear import Effort
from keras_dgdn.learning.parts import Parts
from keras_dgdn.learning.ridge import ridge

# A student makes the first of these that its labels can back.
_PROMISES = (Promises((("0", 0.95),), 0.04), Promises((("0", 0.9),), 0.04), Promises())
_WORLDS = ("Errs on a tenth", "Weak", "Five classes", "Groups of six", "Rare class")
_UNLABELED, _NEW_IMAGES, _REAL_LABELS, _LOOSE_WIDTH = 1500, 5000, 150, 32


class Problem(NamedTuple):
    """Training images, of which some have no label, and new images. `widths` are their parts'."""

    seen: worlds.Sample
    new_x: np.ndarray
    new_y: np.ndarray
    widths: tuple[int, ...]


def _student(
    problem: Problem, logits: np.ndarray, teacher: HeldOut, view: np.ndarray
) -> dict[str, measures.Figures]:
    """Measure a student that sees the images through the matrix `view`."""
    (x, y, units), classes = problem.seen, logits.shape[1]
    names, every = [str(number) for number in range(classes)], np.ones(len(y), bool)
    for promises in _PROMISES:
        with contextlib.suppress(InputError):
            fair, spare = reserving.reserve(promises, names, y, units, ~every, every)
            break
    own = x[~(fair | spare)] @ view
    kernel, bias = ridge(own, logits[~(fair | spare)], 0.01 * own.var(axis=0).sum())
    rows = np.flatnonzero((fair | spare) & (y >= 0))
    said, new = x[rows] @ view @ kernel + bias, problem.new_x @ view @ kernel + bias

    def measured(scores: np.ndarray) -> measures.Figures:
        held, more = (
            HeldOut(scores[own], y[rows][own], units[rows][own], rows[own], VALIDATION)
            for own in (fair[rows], spare[rows])
        )
        temperature = calibration.fit_temperature(held)
        held, more = (calibration.tempered(h, temperature) if len(h.y) else h for h in (held, more))
        held = dataclasses.replace(held, spare=more if len(more.y) else None)
        rule = measures.plain_rule(y, classes)
        answers = special.softmax(new / temperature, axis=1)
        found = measures.of_classifier(held, rule, answers, problem.new_y, 0)
        # A student states no estimate from labels that its teacher learned.
        return {name: found[name] for name in found.keys() - {"error held", "width", "recall held"}}

    return {"": measured(optimism.lowered(said, y[rows], teacher)), ", uncorrected": measured(said)}


def _measured(problem: Problem, seed: int) -> dict[str, measures.Figures]:
    (x, y, units), random = problem.seen, np.random.default_rng(seed)
    classes, folds = y.max() + 1, Folds.of(y, Grouping(units, np.ones(len(y), bool)))
    parts, effort = Parts.described(x, problem.widths), Effort(judges=20)
    kernel, bias, held = solving.classifier(parts, y, classes, folds, effort=effort)
    assert held
    logits, new, rule = (
        x @ kernel + bias,
        problem.new_x @ kernel + bias,
        measures.plain_rule(y, classes),
    )
    found = {
        "teacher": measures.of_classifier(
            held, rule, special.softmax(new, axis=1), problem.new_y, 0
        )
    }
    width = x.shape[1]
    loose = random.normal(size=(width, min(_LOOSE_WIDTH, width * 3 // 4)))
    for name, view in (("close", np.eye(width)), ("loose", loose)):
        view = (view / (x.std(axis=0)[:, None] + 1e-6)).astype("float32")
        each = _student(problem, logits, held, view)
        found |= {f"{name} student{key}": figures for key, figures in each.items()}

    def rounded(scores: np.ndarray) -> np.ndarray:
        moved = 0.9 * scores - 0.3 * (np.arange(classes) == 0) + random.normal(0, 0.3, scores.shape)
        return special.softmax(moved, axis=1)

    decider = Decider(False, float)
    decider.keep(held)
    both = ({"probabilities": each} for each in (special.softmax(logits, axis=1), rounded(logits)))
    again = rounding.decide_again(decider, [str(n) for n in range(classes)], *both)[0].held_out
    assert again
    for name, kept in (("int8", again), ("int8, uncorrected", held)):
        found[name] = measures.of_classifier(kept, rule, rounded(new), problem.new_y, 0)
    return found


def _simulated(world: worlds.World, seed: int) -> Problem:
    random = np.random.default_rng(seed)
    seen, new = (world.draw(count, random) for count in (world.labels + _UNLABELED, _NEW_IMAGES))
    seen.y[world.labels :] = -1
    order = random.permutation(seen.units.max() + 1)
    return Problem(seen._replace(units=order[seen.units]), new.x, new.y, worlds.WIDTHS)


class TeachingSet(real.RealSet):
    """A real set that gives problems. Each draw halves it anew."""

    def problems(self, draws: int) -> Iterator[Problem]:
        """Label some images of one half at random. The other half is new."""
        for seed in range(draws):
            (rows, new), random = self.halves(seed), np.random.default_rng(seed)
            seen = describing.fit(self._cache, self._x[rows], self._grouping(rows))
            others = describing.descriptions(seen.density, self._cache.on_demand(self._x[new]))
            y = np.where(random.permutation(len(rows)) < _REAL_LABELS, self._y[rows], -1)
            units = random.permutation(self._units.max() + 1)[self._units[rows]]
            sample = worlds.Sample(seen.descriptions, y, units)
            yield Problem(sample, others, self._y[new], tuple(self._widths))


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--backbone", default="hf://facebook/dinov2-small")
    args = parser.parse_args()
    results = collections.defaultdict(list)
    for name in args.folders or _WORLDS:
        problems: Iterator[Problem]
        if args.folders:
            problems = TeachingSet(Path(name), args.backbone).problems(args.draws)
        else:
            problems = (_simulated(worlds.WORLDS[name], seed) for seed in range(args.draws))
        for seed, problem in enumerate(problems):
            for model, figures in _measured(problem, seed).items():
                results[f"{Path(name).name.capitalize()}: {model}"].append(figures)
    measures.show(results)


if __name__ == "__main__":
    main()
