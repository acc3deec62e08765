"""The route with ξ = 0: a model of images alone, then an SVM on its codes with few labels.

Usage: python -m benchmarks.research.transductive mnist.npz [--paper | --load MODEL.keras]
"""

from pathlib import Path

import numpy as np
from sklearn.svm import LinearSVC

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets.arrays import make_problem, read_all

UNLABELED = 10_000


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help=flags.NPZ)
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="a split for each")
    parser.add_argument("--paper", action="store_true", help="the paper's recipe")
    parser.add_argument("--load", type=Path, help="an ImageVAE that was trained on these images")
    args = flags.parse(parser)

    if args.load:
        vae = dgdn.load(args.load)
    else:
        x = read_all(args.data, args.validation)[0]
        recipe = (dgdn.Recipe.paper if args.paper else dgdn.Recipe)(**args.changes)
        vae = dgdn.ImageVAE(x.shape[1:], recipe=recipe, seed=0)
        vae.fit(x, verbose=0)
    for seed in args.seeds:
        x, y, x_scored, y_scored, _ = make_problem(args.data, args.labels, seed, 1, args.validation)
        plain = LinearSVC(C=0.01).fit(vae.encode(x[y >= 0]), y[y >= 0])
        others = np.random.default_rng(seed).choice(np.flatnonzero(y < 0), UNLABELED, False)
        rows = np.append(np.flatnonzero(y >= 0), others)
        model = dgdn.LabeledVAE.from_model(vae, y.max() + 1)
        model.fit_transductive(x[rows], y[rows])
        error = (model.predict(x_scored, 250, verbose=0).argmax(axis=1) != y_scored).mean()
        linear = 1 - plain.score(vae.encode(x_scored), y_scored)
        print(f"Seed {seed}: transductive {error:.2%}; linear {linear:.2%}", flush=True)


if __name__ == "__main__":
    main()
