"""The largest gap between ONNX Runtime's probabilities and Keras's, for both recipes."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets.arrays import make_problem


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help=flags.NPZ)
    parser.add_argument("--steps", type=int, default=500, help="how long to train first")
    options = parser.parse_args()
    x, y, images, *_ = make_problem(options.data, labels=1000, seed=0)
    for recipe in ("default", "paper"):
        model = dgdn.LabeledVAE(x.shape[1:], int(y.max()) + 1, recipe=recipe, seed=0)
        model.fit(x, y, steps=options.steps, verbose=0)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            model.export(path, format="onnx")
            session, size = onnxruntime.InferenceSession(path), path.stat().st_size
        for count in (1, 7, 256):
            (served,) = session.run(["probabilities"], {"image": images[:count]})
            gap = np.abs(served - model.predict(images[:count], batch_size=count, verbose=0)).max()
            print(f"{recipe} ({size:,} bytes), batch size {count}: {gap:.1e}", flush=True)


if __name__ == "__main__":
    main()
