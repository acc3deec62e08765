"""Which labeled images give a fair score, for a classifier in closed form on DINOv2-small.

Usage: python -m benchmarks.promises.samples SET... [--draws 5]

A set is a folder with `images/` and `labels.csv`, of which only the training split is used.
"""

from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks.common import flags
from benchmarks.sets.real import image_set
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import UNLABELED, Grouping
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.judging import fairness, solving
from keras_dgdn.learners.approach import USUAL_BACKBONE
from keras_dgdn.learning import density, describing, linear_code
from keras_dgdn.learning.parts import Parts
from keras_dgdn.tracing import numpy_ops

LABELS = 100


class Pool:
    """A set's training images as the backbone describes them, with all their labels."""

    def __init__(self, folder: Path) -> None:
        data = image_set(folder, USUAL_BACKBONE)
        backbone, grouping = (
            PatchBackbone.of(USUAL_BACKBONE, data.image_shape),
            data.train.files.grouping(),
        )
        cache, part = open_cache(backbone, data.preprocessing), linear_code.modelled(backbone)
        self.rows = describing.fit(cache, data.train.x, grouping).descriptions
        code = linear_code.LinearCode.fit(self.rows, part, part.stop - part.start)
        self.codes, self.widths = code(numpy_ops, self.rows), density.widths(backbone)
        self.y, self.units = data.train.y, grouping.units

    def solve(
        self, labeled: np.ndarray, seen: np.ndarray
    ) -> tuple[np.ndarray, solving.SolvedClassifier]:
        """Give every image's probabilities, from a model of the `seen` rows and these labels."""
        y, parts = (
            np.where(np.isin(seen, labeled), self.y[seen], UNLABELED),
            Parts.described(self.rows[seen], self.widths),
        )
        folds = Folds.of(y, Grouping(self.units[seen], np.ones(len(seen), bool)))
        found = solving.classifier(parts, y, self.y.max() + 1, folds)
        return softmax(self.rows @ found.kernel + found.bias, axis=1), found

    def judged(self, labeled: np.ndarray) -> tuple[float, float, bool] | None:
        """Give the estimate from these labels, the error on the others, and if they differ."""
        every = np.arange(len(self.y))
        (answers, found), rest = self.solve(labeled, every), np.setdiff1d(every, labeled)
        if not (held := found.held_out):
            return None
        answers[held.rows] = held.probabilities
        own, others = (fairness.one_of_each_unit(rows, self.units) for rows in (held.rows, rest))
        both = np.append(own, others)
        differ = len(own) >= fairness.LEAST_IMAGES and any(
            fairness.difference(view[both], np.isin(both, own), self.units[both]).is_clear
            for view in (self.codes, answers)
        )
        wrong = answers.argmax(axis=1) != self.y
        return wrong[held.rows].mean(), wrong[rest].mean(), differ


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    for folder in options.sets:
        pool, errors = Pool(folder), []
        found: dict[str, list] = {"at random": [], "mistakes": []}
        for seed in range(options.draws):
            random = np.random.default_rng(seed)
            new = random.permutation(pool.units.max() + 1)[pool.units] < 0.4 * pool.units.max()
            seen = np.flatnonzero(~new)
            labeled = random.permutation(seen)[: LABELS // 2]
            wrong = pool.solve(labeled, seen)[0].argmax(axis=1) != pool.y
            unlabeled = ~new & ~np.isin(pool.units, pool.units[labeled])
            errors.append((wrong[unlabeled].mean(), wrong[new].mean()))
            for way, rows in (("at random", len(wrong)), ("mistakes", np.flatnonzero(wrong))):
                found[way].append(pool.judged(random.permutation(rows)[:LABELS]))
        print(
            folder.name,
            "error on unlabeled training images, and on new ones:",
            np.mean(errors, 0).round(3),
        )
        for way, results in found.items():
            judged = np.array(list(filter(None, results))).reshape(-1, 3)
            print(
                f"  {way}: estimate, true error, and whether they differ:",
                judged.round(2).tolist(),
                flush=True,
            )


if __name__ == "__main__":
    main()
