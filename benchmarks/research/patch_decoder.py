"""Which finds defects better on a backbone's patches: the mixture, or the paper's decoder.

Usage: python -m benchmarks.research.patch_decoder DATA [--sets tiles casting] [--test screw]

Both train on the good images of two thirds of the training split, and score the other third. A set
whose training split has no defects is named with `--test`, and is scored on its test split.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets import real
from keras_dgdn.learning.density import worst_count

# The code has a place for each two by two patches, and the switches say which of them it is for.
_NETWORK, _STEPS, _BATCH, _IMAGES = "256@1/2, 128@1", 1500, 8, 400


def compare(data: real.RealSet, backbone: str) -> str:
    """The AUROC of each, and its seconds of fitting once the features are cached."""
    number = data.class_names.index("good")
    good, defective = data.x[data.y == number][:_IMAGES], data.y_scored != number
    model: Any = dgdn.ImageVAE(good.shape[1:], backbone=backbone, seed=0)
    shape, cache = model.backbone.patch_shape, model.modelled.cache()
    maps, scored = (
        cache.keep(images)[:][:, -np.prod(shape) :].reshape(-1, *shape)
        for images in (good, data.x_scored)
    )
    recipe = dgdn.Recipe(mask=0.0, precision=1000.0, learned_prior=False)
    learned: Any = dgdn.ImageVAE(shape, architecture=_NETWORK, recipe=recipe, seed=0)
    times = []
    learned.summarizes = False
    for each, x, length in (
        (model, good, {}),
        (learned, maps, {"steps": _STEPS, "batch_size": _BATCH}),
    ):
        started = time.monotonic()
        each.fit(x, verbose=0, **length)
        times.append(time.monotonic() - started)
    errors = np.square(learned.reconstruct(scored) - scored).sum(axis=3).reshape(len(scored), -1)
    worst = np.sort(np.log(errors))[:, -worst_count(model.backbone) :].mean(axis=1)
    found = zip(
        ("the mixture", "the decoder"), (model.novelty(data.x_scored), worst), times, strict=True
    )
    return ", ".join(
        f"{name} {roc_auc_score(defective, scores):.3f} in {seconds:.0f} s"
        for name, scores, seconds in found
    )


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="*", default=["tiles", "casting"])
    parser.add_argument("--test", nargs="*", default=["screw"])
    parser.add_argument("--backbone", default=flags.BACKBONE)
    args = parser.parse_args()
    for name in args.sets + args.test:
        data = real.load(args.data, args.data, name, args.backbone, name in args.sets)
        print(f"{name}: {compare(data, args.backbone)}", flush=True)


if __name__ == "__main__":
    main()
