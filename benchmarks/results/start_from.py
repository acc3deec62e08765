"""Starting from the preset `photos` against starting from scratch, in equal time.

Usage: python -m benchmarks.results.start_from DATA [--sets steel caltech101] [--minutes 1.5]

Steel has five labels a class and Caltech 101 has ten. The other training images are unlabeled.
"""

from pathlib import Path
from typing import Any

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets import real

_LABELS = {"steel": "5", "caltech101": "10"}


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(_LABELS), choices=list(_LABELS))
    parser.add_argument("--starts", nargs="+", default=["scratch", "photos"], help="or a preset")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=1.5)
    args = flags.parse(parser)
    for name in args.sets:
        data = real.load(args.data, args.data, name, None, args.validation)
        shape, classes = data.x.shape[1:], data.class_names
        for seed in args.seeds:
            for start in args.starts:
                keywords: dict[str, Any] = {"seed": seed} | (
                    {"recipe": dgdn.Recipe(**args.changes)} if args.changes else {}
                )
                if start == "scratch":
                    model = dgdn.LabeledVAE(shape, classes, **keywords)
                else:
                    earlier = dgdn.from_preset(start)
                    model = dgdn.LabeledVAE.from_model(
                        earlier, classes, image_shape=shape, **keywords
                    )
                model.summarizes, y = False, data.draw(_LABELS[name], seed)
                model.fit(data.x, y, minutes=args.minutes, verbose=0)
                error = (
                    model.predict(data.x_scored, verbose=0).argmax(axis=1) != data.y_scored
                ).mean()
                steps = int(model.optimizer.iterations)
                print(f"{name}, seed {seed}, {start}: error {error:.1%}, {steps} steps", flush=True)


if __name__ == "__main__":
    main()
