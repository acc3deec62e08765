"""The AUROC of `novelty`, beside the reconstruction error of a PCA with 32 components.

Usage: python -m benchmarks.research.novelty mnist.npz --against cifar.npz
       python -m benchmarks.research.novelty mnist.npz --hold-out 0 1 2 3 4 5 6 7 8 9

Against another set, both are made grey and 28 pixels a side, and each is trained on in turn.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets.arrays import read_all


def grey(images: np.ndarray) -> np.ndarray:
    pictures = (Image.fromarray(image.squeeze()).convert("L") for image in images)
    return np.stack(
        [np.array(each.resize((28, 28), Image.Resampling.BILINEAR)) for each in pictures]
    )


def compare(
    args: argparse.Namespace, name: str, x: np.ndarray, familiar: np.ndarray, novel: np.ndarray
) -> tuple[float, float]:
    """Train on `x`, and print both AUROCs and the shares that are flagged."""
    if args.keep and (path := args.keep / f"{name}.keras").exists():
        model = dgdn.load(path)
    else:
        shape = (*x.shape[1:], 1)[:3]
        model = dgdn.ImageVAE(shape, recipe=dgdn.Recipe(**args.changes), seed=args.seed)
        model.fit(x, verbose=0)
        if args.keep:
            model.save(path)
    scored = np.concatenate([familiar, novel])
    is_novel, scores = np.arange(len(scored)) >= len(familiar), model.novelty(scored)
    pca = PCA(32, random_state=0).fit(x.reshape(len(x), -1).astype("float32"))
    flat = scored.reshape(len(scored), -1).astype("float32")
    errors = np.square(pca.inverse_transform(pca.transform(flat)) - flat).sum(axis=1)
    ours, theirs = (roc_auc_score(is_novel, each) for each in (scores, errors))
    flagged = scores > model.novelty_threshold
    print(
        f"{name}: {ours:.4f}; PCA {theirs:.4f}. Flagged: {flagged[is_novel].mean():.1%} of novel "
        f"and {flagged[~is_novel].mean():.1%} of familiar images.",
        flush=True,
    )
    return ours, theirs


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help=flags.NPZ)
    parser.add_argument("--against", type=Path, help="another such file")
    parser.add_argument("--hold-out", type=int, nargs="+", default=[], metavar="CLASS")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder of models, made where they are missing")
    args = flags.parse(parser)

    def read(path: Path) -> tuple[np.ndarray, ...]:
        """The validation images never train, so that a kept model can be scored on either set."""
        return *read_all(path, True)[:2], *read_all(path, args.validation)[2:]

    x, y, x_scored, y_scored = read(args.data)
    if args.against:
        other = read(args.against)
        a, a_scored, b, b_scored = map(grey, (x, x_scored, other[0], other[2]))
        compare(args, f"Trained on {args.data.stem}", a, a_scored, b_scored)
        compare(args, f"Trained on {args.against.stem}", b, b_scored, a_scored)
    found = [
        compare(args, f"Without {n}", x[y != n], x_scored[y_scored != n], x_scored[y_scored == n])
        for n in args.hold_out
    ]
    if found:
        print("Mean: {:.4f}; PCA {:.4f}".format(*np.mean(found, axis=0)))


if __name__ == "__main__":
    main()
