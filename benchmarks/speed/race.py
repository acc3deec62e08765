"""CPU seconds of training to reach 2% error with 100 labels, beside FixMatch, on one thread.

Usage: python -m benchmarks.speed.race mnist.npz

Both sides get the same care. Each takes the shortest of `LENGTHS` whose schedule reaches the target
on validation images. A run that then misses it starts again with the next length, on the same
clock. Scoring is not timed.
"""

import os
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from matplotlib.figure import Figure

from benchmarks.common import flags
from benchmarks.common.timing import alone, hardware, show
from benchmarks.sets.arrays import make_problem

TARGET = 0.02
LENGTHS = (500, 1000, 2000, 4000, 8000)
# FixMatch's own. It did better than 0.01 and 0.1 on validation images.
LEARNING_RATE = 0.03
_TUNING_SEED = 100
Curve = list[tuple[float, float]]


def ours(data: Path, seed: int, steps: int, validation: bool) -> Curve:
    """The default recipe up to the target, building and tracing included."""
    import keras
    import tensorflow as tf

    import keras_dgdn as dgdn

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    x, y, x_scored, y_scored, _ = make_problem(data, 100, seed, validation=validation)
    curve: Curve = []
    resumed = time.process_time()
    model = dgdn.LabeledVAE(x.shape[1:], 10, seed=seed)
    model.summarizes = False  # That follows the last score.

    def score(*_: Any) -> None:
        nonlocal resumed
        spent = (curve[-1][0] if curve else 0) + time.process_time() - resumed
        guesses = model.predict(x_scored, batch_size=250, verbose=0).argmax(axis=1)
        curve.append((spent, float((guesses != y_scored).mean())))
        model.stop_training = curve[-1][1] <= TARGET
        resumed = time.process_time()

    callback = keras.callbacks.LambdaCallback(on_epoch_end=score)
    model.fit(x, y, steps=steps, steps_per_epoch=50, callbacks=[callback], verbose=0)
    return curve


def network() -> tuple[list[Any], int]:
    """The stages and the code's size of our model, which the peer gets too."""
    import keras_dgdn as dgdn

    model = dgdn.LabeledVAE((28, 28, 1), 10)
    stages = [SimpleNamespace(**stage._asdict()) for stage in model.encoder.layout]
    return stages, model.decoder.code_size


def peer(layout: Any, data: Path, seed: int, steps: int, validation: bool) -> Curve:
    """FixMatch until it reaches the target or its schedule ends."""
    from benchmarks.speed import fixmatch

    problem, curve = make_problem(data, 100, seed, validation=validation), []
    for spent, error in fixmatch.train(problem, layout[0], layout[1], LEARNING_RATE, steps, seed):
        curve.append((spent, error))
        if error <= TARGET:
            break
    return curve


def plot(curves: dict[str, list[Curve]], path: Path) -> None:
    """A line for each run."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for colour, (name, runs) in enumerate(curves.items()):
        for i, curve in enumerate(runs):
            seconds, errors = zip(*curve, strict=True)
            axes.plot(seconds, [100 * e for e in errors], f"C{colour}", label=None if i else name)
    axes.axhline(100 * TARGET, color="grey", linestyle=":")
    axes.set(
        xlabel="Seconds of training", ylabel="Test error (%)", yscale="log", xlim=0, ylim=(1.5, 30)
    )
    axes.set_yticks([2, 3, 5, 10, 20], ["2", "3", "5", "10", "20"])
    axes.set_title("MNIST with 100 labels: a line for each split")
    axes.minorticks_off()
    axes.legend()
    figure.savefig(path, dpi=100)


def _until_reached(
    name: str, side: Any, data: Path, seed: int, lengths: tuple[int, ...]
) -> tuple[Curve, int]:
    """Runs of these lengths, end to end, until one reaches the target; and that one's length."""
    curve: Curve = []
    for steps in lengths:
        spent = curve[-1][0] if curve else 0
        found = alone(side, data, seed, steps, seed == _TUNING_SEED)
        curve += [(spent + seconds, error) for seconds, error in found]
        scored = "validation" if seed == _TUNING_SEED else f"seed {seed}"
        print(f"  {name}, {scored}, {steps} steps: {curve[-1][1]:.2%} at {curve[-1][0]:.0f} s")
        if curve[-1][1] <= TARGET:
            break
    return curve, steps


def measure(data: Path, seeds: list[int], picture: Path) -> None:
    """Choose each side's length on validation images, then race on each split."""
    sides = {"keras-dgdn": ours, "FixMatch in plain PyTorch": partial(peer, alone(network))}
    curves = {}
    for name, side in sides.items():
        chosen = _until_reached(name, side, data, _TUNING_SEED, LENGTHS)[1]
        lengths = LENGTHS[LENGTHS.index(chosen) :]
        curves[name] = [_until_reached(name, side, data, seed, lengths)[0] for seed in seeds]
    mine, theirs = ([curve[-1][0] for curve in runs] for runs in curves.values())
    show("Time to 2% error / FixMatch's", mine, theirs, "s")
    plot(curves, picture)


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("mnist", type=Path, help="mnist.npz")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="a split for each")
    parser.add_argument("--picture", type=Path, default=Path("race.png"), help="the plot to write")
    args = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    print(hardware(), flush=True)
    measure(args.mnist, args.seeds, args.picture)


if __name__ == "__main__":
    main()
