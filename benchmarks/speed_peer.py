"""Seconds of training to reach 2% error with 100 labels, beside FixMatch. Scoring is not timed."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from matplotlib.figure import Figure
from ratios import show
from splits import make_problem

TARGET = 0.02
STEPS = 2000  # The length of our schedule. On validation images it ends well below the target.
LEARNING_RATES = (0.01, 0.03, 0.1)  # FixMatch's own is 0.03.
Curve = list[tuple[float, float]]


def ours(data: Path, seed: int) -> tuple[Curve, list[Any], int]:
    """The default recipe up to the target, building and tracing included; and its network."""
    import keras

    import keras_dgdn as dgdn
    from keras_dgdn.models.architectures import parse

    x, y, x_scored, y_scored, _ = make_problem(data, 100, seed)
    curve: Curve = []
    resumed = time.perf_counter()
    model = dgdn.LabeledVAE(x.shape[1:], 10, seed=seed)

    def score(*_: Any) -> None:
        nonlocal resumed
        spent = (curve[-1][0] if curve else 0) + time.perf_counter() - resumed
        guesses = model.predict(x_scored, batch_size=250, verbose=0).argmax(axis=1)
        curve.append((spent, float((guesses != y_scored).mean())))
        model.stop_training = curve[-1][1] <= TARGET
        resumed = time.perf_counter()

    model.fit(
        x,
        y,
        steps=STEPS,
        steps_per_epoch=100,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=score)],
        verbose=0,
    )
    stages = [
        SimpleNamespace(**stage._asdict()) for stage in parse(model.architecture, model.image_shape)
    ]
    return curve, stages, model.decoder.code_size


def peer(
    data: Path, seed: int, network: Any, rate: float, seconds: float, validation: bool
) -> Curve:
    """FixMatch until it reaches the target or runs out of time."""
    import fixmatch

    problem, curve = make_problem(data, 100, seed, validation=validation), []
    for spent, augmenting, error in fixmatch.train(
        problem, network[0], network[1], rate, seconds, seed
    ):
        curve.append((spent, error))
        share = augmenting / spent
        if error <= TARGET:
            break
    kind = "validation" if validation else "test"
    print(
        f"  FixMatch at {rate}, seed {seed}: {kind} error {error:.2%} after {spent:.0f} s, "
        f"{share:.0%} of them augmenting",
        flush=True,
    )
    return curve


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call in a fresh process, so that the two frameworks' threads never meet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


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


def measure(data: Path, seeds: list[int], seconds: float, picture: Path) -> None:
    """Choose FixMatch's learning rate on validation images, then race on each split."""
    runs = [alone(ours, data, seed) for seed in seeds]
    curves, network = [run[0] for run in runs], runs[0][1:]
    for seed, curve in zip(seeds, curves, strict=True):
        print(
            f"  keras-dgdn, seed {seed}: test error {curve[-1][1]:.2%} after {curve[-1][0]:.0f} s",
            flush=True,
        )
    trials = {r: alone(peer, data, 100, network, r, seconds / 4, True)[-1] for r in LEARNING_RATES}
    best = min(trials, key=lambda r: (max(trials[r][1], TARGET), trials[r][0]))
    others = [alone(peer, data, seed, network, best, seconds, False) for seed in seeds]
    show(
        "Time to 2% error / FixMatch's", [c[-1][0] for c in curves], [c[-1][0] for c in others], "s"
    )
    for name, found in (("keras-dgdn", curves), ("FixMatch", others)):
        if short := sum(curve[-1][1] > TARGET for curve in found):
            print(f"  {name} did not reach 2% in {short} of {len(found)} runs, counted whole")
    plot({"keras-dgdn": curves, "FixMatch in plain PyTorch": others}, picture)
