"""Several labels an image: twenty common nouns of Flickr8k's captions as tags, on a backbone.

Usage: python -m benchmarks.results.tags flickr8k [--validation]

An image has a tag if any of its five captions has the noun. Of the first 1,500 training images,
300 are tagged. The probe is a logistic regression for each tag on the class token and the mean
patch. It is run with three penalties, and the best of them on the scored images counts.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.closed_form import last_summary
from benchmarks.sets import flickr8k

NOUNS = [
    *("dog", "man", "boy", "woman", "girl", "water", "people", "child", "ball", "person"),
    *("grass", "snow", "field", "group", "beach", "shirt", "street", "mouth", "air", "bike"),
]


def tags_of(captions: Any) -> np.ndarray:
    """A row of 1 and 0 for each image."""
    texts = [" ".join(each).lower() for each in captions]
    return np.array([[bool(re.search(rf"\b{n}s?\b", t)) for n in NOUNS] for t in texts], int)


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("flickr8k", type=Path)
    parser.add_argument("--validation", action="store_true", help="score the development split")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--backbone", default=flags.BACKBONE)
    args = parser.parse_args()
    data = flickr8k.image_set(args.flickr8k, args.backbone)
    train = data.train.subset(data.train.labeled()[:1500])
    scored = data.validation if args.validation else data.test
    assert scored
    known, truth = tags_of(train.captions), tags_of(scored.captions)
    for seed in args.seeds:
        rows, y = np.random.default_rng(seed).permutation(len(known))[:300], np.full_like(known, -1)
        y[rows] = known[rows]
        model = dgdn.LabeledVAE(
            data.image_shape, NOUNS, multi_label=True, backbone=args.backbone, seed=seed
        )
        model.fit(train.x, y, verbose=0)
        patches: Any = model.modelled
        x, new = patches.keep(train.x), patches.keep(scored.x)
        ours = average_precision_score(truth, model.predict(scored.x[:], verbose=0))
        last = last_summary(patches.backbone)
        x, new = ((each[:, last] - x[:, last].mean(0)) / x[:, last].std(0) for each in (x, new))
        probes = {}
        for inverse in (0.001, 0.01, 1):
            each = (LogisticRegression(C=inverse, max_iter=500).fit(x[rows], t) for t in y[rows].T)
            found = np.column_stack([probe.decision_function(new) for probe in each])
            probes[inverse] = round(average_precision_score(truth, found), 3)
        print(f"Seed {seed}: mean average precision {ours:.3f}. The probe, by C: {probes}")


if __name__ == "__main__":
    main()
