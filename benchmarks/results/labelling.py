"""What the labelling page's choices are worth, with the true labels standing in for a person.

Usage: python -m benchmarks.results.labelling DATA [--sets steel tiles eurosat rare]

The chosen labels, of which a fifth are drawn at random, are 60% as many as the random ones beside
them. Both train the classifier of `dgdn train`, which is scored on the test split. The page's model
is solved after each label, or after five with over 50 classes.
`rare` thins the tiles' defects to 3%.
"""

import dataclasses
import itertools
from pathlib import Path

import numpy as np

from benchmarks.common import flags
from benchmarks.common.closed_form import classified
from benchmarks.sets import folders, real
from dgdn_runtime.rule import Rule
from keras_dgdn.choosing import curve, describing
from keras_dgdn.choosing.chooser import Chooser, Pool
from keras_dgdn.data.images import Grouping, ImageSet
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone


def pool_of(data: ImageSet, backbone: str) -> tuple[Pool, ImageSet]:
    """Give the page's pool once it has all its features, and the set in the pool's order."""
    *_, found = describing.describe(data, backbone, list)
    train = data.train.subset(found.rows)
    pool = Pool(list(train.files), train.files.grouping().units, found.space)
    return pool, dataclasses.replace(data, train=train)


def labeled(
    pool: Pool, truth: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the labels that the page asks for, their rows in order, and the rows drawn at random."""
    y, classes = np.full(len(truth), -1), int(truth.max()) + 1
    pool.drawn, asked = (
        np.random.default_rng(seed).permutation(len(y))[: len(pool.drawn)],
        list[int](),
    )
    while len(asked) < count:
        picks = Chooser(pool, y, classes).picks(y < 0, len(asked))
        for row, _ in itertools.islice(picks, 5 if classes > 50 else 1):
            y[row] = truth[row]
            asked.append(row)
    return y, np.array(asked), pool.drawn[y[pool.drawn] >= 0]


def compare(data: ImageSet, backbone: str, seeds: range) -> None:
    """Print each seed's test errors, and the page's estimate with its interval."""
    pool, data = pool_of(data, backbone)
    cache = open_cache(PatchBackbone.of(backbone, data.image_shape), data.preprocessing)
    truth, rows = data.train.y, []
    count = 600 if len(data.class_names) > 50 else 200

    def error(y: np.ndarray, fair: np.ndarray) -> float:
        assert data.test
        given = data.train.x, y, Grouping(pool.units, fair), data.class_names
        answers, found = classified(cache, *given, data.test.x)
        return float(np.mean(Rule(weights=found.balance).choose(answers) != data.test.y))

    for seed in seeds:
        y, asked, random = labeled(pool, truth, count * 6 // 10, seed)
        estimate = curve.curve(pool, y, data.class_names, asked, random)[-1]
        low, high = estimate["interval"]
        chosen = error(y, np.isin(np.arange(len(y)), random))
        drawn = folders.draw(truth, f"{count} at random", seed)
        rows.append([chosen, error(drawn, drawn >= 0), low <= chosen <= high])
        print(
            "  Seed {}: chosen {:.2%}, random {:.2%};".format(seed, *rows[-1]),
            f"the page says {estimate['error']:.1%} ({low:.1%} to {high:.1%})",
            flush=True,
        )
    print("  Mean: chosen {:.2%}, random {:.2%}, held {:.0%}".format(*np.mean(rows, axis=0)))


def rare(data: ImageSet, backbone: str, seeds: range) -> None:
    """Print how many defects are among the first 100 labels."""
    defect = data.class_names.index("defect")
    good, defects = np.flatnonzero(data.train.y != defect), np.flatnonzero(data.train.y == defect)
    for seed in seeds:
        some = np.random.default_rng(seed).choice(defects, round(len(good) * 3 / 97), replace=False)
        thinned = dataclasses.replace(data, train=data.train.subset(np.union1d(good, some)))
        pool, thinned = pool_of(thinned, backbone)
        found = np.sum(labeled(pool, thinned.train.y, 100, seed)[0] == defect)
        print(f"  Seed {seed}: {found} of {len(some)} defects, and 3 at random", flush=True)


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    usual = ["steel", "tiles", "eurosat", "rare"]
    parser.add_argument("--sets", nargs="+", default=usual)
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--backbone", default=flags.BACKBONE)
    args = parser.parse_args()
    for name in args.sets:
        print(name, flush=True)
        measure, folder = (rare, "tiles") if name == "rare" else (compare, name)
        measure(real.image_set(args.data / folder, args.backbone), args.backbone, range(args.seeds))


if __name__ == "__main__":
    main()
