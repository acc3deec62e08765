"""Training by Gibbs sampling and by MCEM, beside the encoder on the same labeled images.

Usage: python -m benchmarks.paper.inference mnist.npz [--images 1000] [--scored 1000 300]

Gibbs sampling is slow, so it answers only the second number of images. The others are scored on
both. The tuned encoder has the settings that `paper.tables search` chose.
"""

import time
from pathlib import Path

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.paper import tables
from benchmarks.sets.arrays import read_all


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help=flags.NPZ)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--scored", type=int, nargs=2, default=[1000, 300])
    parser.add_argument("--sweeps", type=int, default=24)
    parser.add_argument("--steps", type=int, default=1500, help="of an encoder")
    parser.add_argument("--methods", nargs="+", default=["mcem", "gibbs", "encoder", "tuned"])
    args = flags.parse(parser)

    x, y, x_scored, y_scored = read_all(args.data, args.validation)
    x, y, (many, few) = x[: args.images], y[: args.images], args.scored
    for name in args.methods:
        tuned = tables.chosen(tables.Runs({}, tables.RESULTS), "mnist") if name == "tuned" else {}
        recipe = dgdn.Recipe.paper(**tuned | args.changes)
        model = dgdn.LabeledVAE(x.shape[1:], y.max() + 1, recipe=recipe, seed=0)
        model.summarizes, started = False, time.process_time()
        if name in ("gibbs", "mcem"):
            model.fit(x, y, epochs=args.sweeps, method=name, verbose=0)
        else:
            model.fit(x, y, steps=args.steps, verbose=0)
            model.predict(x[:100], 100, verbose=0)  # Traces it.
        trained, count = time.process_time(), few if name == "gibbs" else many
        wrong = model.predict(x_scored[:count], 100, verbose=0).argmax(axis=1) != y_scored[:count]
        each = 1000 * (time.process_time() - trained) / count
        print(
            f"{name}: {wrong.mean():.1%} of {count} wrong, and {wrong[:few].mean():.1%} of {few}; "
            f"{each:.4g} ms an image, after {(trained - started) / 60:.1f} minutes of training",
            flush=True,
        )


if __name__ == "__main__":
    main()
