"""Whether estimates and thresholds from 100 labels hold on the test split, on a backbone.

Usage: python benchmarks/decisions.py DATA [--sets tiles] [--draws 20]

DATA has the folders tiles, solar and steel. The images are described once. Each draw then goes
through the solver, the estimate and the thresholds that `dgdn train` uses. On steel, which has no
class `defect`, the recall is asked for the first class.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import real_sets
from scipy import special

import keras_dgdn as dgdn
from dgdn_runtime.rule import Rule
from keras_dgdn.judging import cross_validation, estimates, folds, scores, thresholds
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learning import linear


def run(folder: Path, backbone: str, draws: int) -> dict[str, list[float]]:
    """Each figure, for each draw."""
    with warnings.catch_warnings(action="ignore"):
        data = dgdn.read_images(
            folder / "images", folder / "labels.csv", backbone=backbone, validation=0
        )
    assert data.test
    names, truth, grouping = data.class_names, data.test.y, data.train.files.grouping()
    model = dgdn.LabeledVAE(data.image_shape, names, backbone=backbone)
    patches: Any = model.modelled
    x, test = patches.training_inputs(data.train.x), patches.inputs(data.test.x[:], keep=True)
    model.fit_transductive(data.train.x[:], real_sets.draw(data.train.y, "100 at random", 0))
    novel = model.is_novel(test)  # No label changes this.
    figures: dict[str, list[float]] = {}
    for seed in range(draws):
        y = real_sets.draw(data.train.y, "100 at random", seed)
        weights = model.targets.weights(y, model.recipe)
        kernel, bias, held = cross_validation.solve(
            x, patches.widths, y, weights, len(names), grouping=grouping
        )
        assert held
        probabilities = special.softmax(test @ kernel + bias, axis=1)
        low, high = estimates.of_held_out(held, names, Rule())["interval"]
        plain, finding, careful = (
            estimates.of_answers(
                probabilities, truth, names, thresholds.keeping(each, Rule(), held, names), novel
            )
            for each in (Promises(), Promises(((names[0], 0.9),)), Promises(max_error=0.05))
        )
        found = thresholds.keeping(Promises(((names[0], 0.9),)), Rule(), held, names)
        fifth = folds.deal(y, grouping, 5)[0][0]
        rest = np.delete(np.arange(len(y)), fifth.hidden)
        kernel, bias = linear.fit(x, rest, patches.widths, y[rest], np.ones(len(rest)), True)
        wrong = (x[fifth.scored] @ kernel + bias).argmax(axis=1) != y[fifth.scored]
        for name, value in {
            "test error": plain["error"],
            "interval holds it": low <= plain["error"] <= high,
            "interval's width": high - low,
            "width from a held-out fifth": np.ptp(scores.interval(wrong.sum(), len(wrong))),
            "calibration error": plain["calibration_error"],
            "recall": finding["classes"][0]["recall"],
            "false alarms": np.mean(found.choose(probabilities)[truth != 0] == 0),
            "sure": careful["sure"],
            "error among the sure, where any is": careful["sure_error"],
        }.items():
            figures.setdefault(name, []).extend([] if value is None else [float(value)])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["tiles", "solar", "steel"])
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--backbone", default="hf://facebook/dinov2-small")
    args = parser.parse_args()
    for name in args.sets:
        for figure, values in run(args.data / name, args.backbone, args.draws).items():
            each = " ".join(f"{value:.2f}" for value in values)
            print(
                f"{name}, {figure}: {np.mean(values):.3f} in {len(values)} draws ({each})",
                flush=True,
            )


if __name__ == "__main__":
    main()
