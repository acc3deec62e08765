"""When fine-tuning DINOv2's last blocks pays.

Usage: python -m benchmarks.results.fine_tuning DATA [--sets eurosat] [--labels 10 all]

Each model is scored on the third of the training split that it did not see.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets import real


def error(data: real.RealSet, y: np.ndarray, backbone: object) -> float:
    """Solve the default classifier on this backbone, and score it."""
    model = dgdn.LabeledVAE(data.x.shape[1:], data.class_names, backbone=backbone)
    model.fit(data.x, y, verbose=0)
    return float(np.mean(model.logits(data.x_scored).argmax(axis=1) != data.y_scored))


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["eurosat", "tissue"])
    parser.add_argument("--labels", nargs="+", default=["10", "all"])
    args = parser.parse_args()
    for name in args.sets:
        data = real.load(args.data, args.data, name, flags.BACKBONE, validation=True)
        for labels in args.labels:
            y, started = data.draw(labels, 0), time.process_time()
            with tempfile.TemporaryDirectory() as folder:
                tuned = dgdn.fine_tune(data.x, y, out=Path(folder, "tuned"))
                seconds = time.process_time() - started
                errors = [error(data, y, each) for each in (flags.BACKBONE, tuned)]
            print(
                f"{name}, {np.sum(y >= 0)} labels, {len(data.y_scored)} scored:",
                "frozen {:.1%}, tuned {:.1%},".format(*errors),
                f"{seconds:.0f} s of tuning",
                flush=True,
            )


if __name__ == "__main__":
    main()
