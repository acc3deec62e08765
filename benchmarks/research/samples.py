"""How often a separately trained classifier gives a sample the class that was asked for.

Usage: python -m benchmarks.research.samples MODEL.keras mnist.npz

MODEL is a LabeledVAE, such as `results.few_labels --keep` saves. The judge is a plain CNN that
trains on every label.
"""

from pathlib import Path

import keras
import numpy as np

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets.arrays import read_all


def train_judge(x: np.ndarray, y: np.ndarray) -> keras.Model:
    keras.utils.set_random_seed(0)
    layers = [keras.Input(x.shape[1:]), keras.layers.Rescaling(1 / 255)]
    for filters in (16, 32):
        layers += [keras.layers.Conv2D(filters, 5, activation="relu"), keras.layers.MaxPooling2D()]
    layers += [keras.layers.Flatten(), keras.layers.Dense(int(y.max()) + 1, "softmax")]
    judge = keras.Sequential(layers)
    judge.compile("adam", "sparse_categorical_crossentropy")
    judge.fit(x, y, 64, epochs=2, verbose=0)
    return judge


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("data", type=Path, help=flags.NPZ)
    args = parser.parse_args()

    x, y, x_test, y_test = read_all(args.data)
    judge = train_judge(x, y)

    def agreement(images: np.ndarray, classes: np.ndarray) -> float:
        return float((judge.predict(images, 250, verbose=0).argmax(axis=1) == classes).mean())

    print(f"The judge is right on {agreement(x_test, y_test):.2%} of the test images.")
    wanted = np.arange(y.max() + 1).repeat(200)
    for path in args.models:
        samples = dgdn.load(path).sample(len(wanted), wanted, seed=0)
        # A model that drew one image for each class would score well too.
        spread = np.mean(
            [samples[wanted == n].std(0).mean() / x[y == n].std(0).mean() for n in set(y)]
        )
        print(
            f"{path.name}: {agreement(samples, wanted):.1%} of {len(wanted):,} samples. Within a "
            f"class their pixels' deviation is {spread:.2f} of the data's."
        )


if __name__ == "__main__":
    main()
