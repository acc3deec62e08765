"""Which finds defects better on a backbone's patches: the Gaussian, or a learned decoder.

Usage: python -m benchmarks.research.patch_decoder DATA [--sets tiles solar]

Both train on the good images of two thirds of the training split, and score the other third.
"""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets import real
from keras_dgdn.learning.density import Density
from keras_dgdn.tracing import numpy_ops

_NETWORK, _STEPS, _BATCH, _IMAGES = "256@1, 128@1", 1500, 256, 400


def compare(data: real.RealSet, backbone: str) -> str:
    """The AUROC of each."""
    number = data.class_names.index("good")
    good, defective = data.x[data.y == number][:_IMAGES], data.y_scored != number
    model: Any = dgdn.ImageVAE(good.shape[1:], backbone=backbone, seed=0)
    model.fit(good, verbose=0)
    shape, gaussian = (
        (1, 1, model.backbone.channels),
        Density(*model.modelled.density.get_weights()),
    )

    def patches(images: np.ndarray) -> np.ndarray:
        """Each patch as an image of one pixel, less the mean of its place."""
        features = model.modelled.cache().keep(images)[:]
        return np.reshape(gaussian.places(numpy_ops, features).residuals, (-1, *shape))

    recipe = dgdn.Recipe(mask=0.0, precision=1000.0)
    learned = dgdn.ImageVAE(shape, architecture=_NETWORK, recipe=recipe, seed=0)
    learned.summarizes = False
    learned.fit(patches(good), steps=_STEPS, batch_size=_BATCH, verbose=0)
    scored = patches(data.x_scored)
    errors = np.square(learned.reconstruct(scored) - scored).sum(axis=(1, 2, 3))
    worst = np.sort(np.log(errors).reshape(len(defective), -1))[:, -3:].mean(axis=1)
    scores = (roc_auc_score(defective, each) for each in (model.novelty(data.x_scored), worst))
    return "the Gaussian {:.3f}, the learned decoder {:.3f}".format(*scores)


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["tiles", "solar"])
    parser.add_argument("--backbone", default=flags.BACKBONE)
    args = parser.parse_args()
    for name in args.sets:
        data = real.load(args.data, args.data, name, args.backbone, validation=True)
        print(f"{name}: {compare(data, args.backbone)}", flush=True)


if __name__ == "__main__":
    main()
