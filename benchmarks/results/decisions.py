"""Whether estimates and thresholds from 100 labels hold on the test split, on a backbone.

Usage: python -m benchmarks.results.decisions DATA [--sets tiles] [--draws 20]

DATA has the folders tiles, solar and steel. The images are described once. Each draw then goes
through the solver, the estimate and the thresholds that `dgdn train` uses. On steel, which has no
class `defect`, the recall is asked for the first class.
"""

from pathlib import Path

import numpy as np

from benchmarks.common import flags
from benchmarks.common.closed_form import DescribedSet
from benchmarks.sets import folders, real
from dgdn_runtime.rule import Rule
from keras_dgdn.data.folds import Folds
from keras_dgdn.judging import estimates, scores, solving, thresholds
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learning import density, linear
from keras_dgdn.learning.parts import Parts
from keras_dgdn.tracing import numpy_ops


def run(folder: Path, backbone: str, draws: int) -> dict[str, list[float]]:
    """Each figure, for each draw."""
    data = real.image_set(folder, backbone)
    seen, names = DescribedSet(data, backbone), data.class_names
    truth, grouping = seen.truth, seen.described.grouping
    first = folders.draw(data.train.y, "100 at random", 0)
    whole = solving.solve(seen.backbone, seen.described, None, first, len(names))
    limit = thresholds.for_novelty(whole.novelty, None)
    novel = whole.form.novelty(numpy_ops, seen.test) > limit  # No label changes this.
    figures: dict[str, list[float]] = {}
    for seed in range(draws):
        y = folders.draw(data.train.y, "100 at random", seed)
        probabilities, held = seen.solve(y, grouping)
        assert held
        low, high = estimates.of_held_out(held, names, Rule())["interval"]
        plain, finding, careful = (
            estimates.of_answers(
                probabilities, truth, names, thresholds.keeping(each, Rule(), held, names), novel
            )
            for each in (Promises(), Promises(((names[0], 0.9),)), Promises(max_error=0.05))
        )
        found = thresholds.keeping(Promises(((names[0], 0.9),)), Rule(), held, names)
        fifth = Folds.of(y, grouping).of_labels(5)[0][0]
        parts = Parts.described(seen.described.descriptions, density.widths(seen.backbone))
        learner = linear.ClassLearner(parts, y, np.ones(len(y)), linear.Effort())
        learner.fit(np.delete(np.arange(len(y)), fifth.hidden))
        wrong = learner.predict(fifth.scored).argmax(axis=1) != y[fifth.scored]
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
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["tiles", "solar", "steel"])
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--backbone", default=flags.BACKBONE)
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
