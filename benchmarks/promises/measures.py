"""What came of each promise in one draw of the labels, and the tables over many draws."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule
from keras_dgdn.judging import estimates, thresholds
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learning.weights import RARE_SHARE, class_balance

Figures = dict[str, float]
RECALLS, MAX_ERRORS, FALSE_ALARMS = (0.9, 0.95), (0.04, 0.02), 0.05


def plain_rule(y: np.ndarray, classes: int) -> Rule:
    """Give the rule that a model of these labels starts with, in which a rare class counts more."""
    return Rule(weights=class_balance(y, classes, RARE_SHARE))


def of_sure(name: str, sure: np.ndarray, wrong: np.ndarray, promised: float) -> Figures:
    """Measure the sure answers. A draw without any has no error among them."""
    error = {f"{name}: error": wrong[sure].mean()} if sure.any() else {}
    broken = wrong[sure].sum() > promised * sure.sum()
    return error | {f"{name}: sure": sure.mean(), f"{name}: broken": broken}


def of_recall(share: float, given: np.ndarray, own: np.ndarray) -> Figures:
    """Measure which images were `given` a class, against those that are its `own`."""
    return {f"recall {share}": given[own].mean(), f"recall {share}: cost": given[~own].mean()}


def of_estimate(estimate: dict[str, Any], said: np.ndarray, y: np.ndarray, sought: int) -> Figures:
    """Measure whether an estimate's intervals hold what the model did on new images."""
    error, (low, high) = np.mean(said != y), estimate["interval"]
    found = {"error": error, "error held": low <= error <= high, "width": high - low}
    if ends := estimate["classes"][sought]["recall_interval"]:
        found["recall held"] = ends[0] <= np.mean(said[y == sought] == sought) <= ends[1]
    return found


def of_classifier(
    held: HeldOut, plain: Rule, probabilities: np.ndarray, y: np.ndarray, sought: int
) -> Figures:
    """Make each promise from the held-out answers, and measure it on new images of classes `y`.

    The recall is asked for the class `sought`. A promise that is refused has no figures.
    """
    names = [str(number) for number in range(probabilities.shape[1])]

    def kept(promises: Promises) -> Iterator[Rule]:
        try:
            yield thresholds.keeping(promises, plain, held, names)
        except InputError:
            return

    (usual,), own = kept(Promises()), y == sought
    said, confidence = usual.choose(probabilities), usual.confidence(probabilities)
    found = of_estimate(estimates.of_held_out(held, names, usual), said, y, sought)
    found |= {"share": own.mean(), "probability": probabilities[:, sought].mean()}
    found |= of_sure("default", confidence >= usual.sure_from, said != y, thresholds.USUAL_ERROR)
    for error in MAX_ERRORS:
        for rule in kept(Promises(max_error=error)):
            found |= of_sure(f"max {error}", confidence >= rule.sure_from, said != y, error)
    for share in RECALLS:
        for rule in kept(Promises(((names[sought], share),))):
            found |= of_recall(share, rule.choose(probabilities) == sought, own)
    return found


def of_novelty(
    held: np.ndarray, units: np.ndarray, usual: np.ndarray, unusual: np.ndarray
) -> Figures:
    """Promise false alarms from held-out scores, and measure them on new images of both kinds."""
    try:
        Promises(false_alarms=FALSE_ALARMS).require_images(units)
    except InputError:
        return {}
    above = thresholds.exceeded_by(held, FALSE_ALARMS, units)
    return {"false alarms": (usual > above).mean(), "missed": (unusual <= above).mean()}


def means(draws: Sequence[Figures]) -> Figures:
    """Give each figure's mean over the draws that have it."""
    names = {name for each in draws for name in each}
    return {name: float(np.mean([d[name] for d in draws if name in d])) for name in names}


def _sure_columns(name: str) -> dict[str, str]:
    return {
        "Error among the sure": f"{name}: error",
        "Draws above the promise": f"{name}: broken",
        "Sure": f"{name}: sure",
    }


_TABLES = {
    "Estimates": {
        "Error": "error",
        "Its interval holds": "error held",
        "That interval's width": "width",
        "The recall's interval holds": "recall held",
        "The sought class's share": "share",
        "Its mean probability": "probability",
    },
    "Without a flag": _sure_columns("default"),
    **{f"--max-error {error}": _sure_columns(f"max {error}") for error in MAX_ERRORS},
    "--recall": {
        title: name
        for share in RECALLS
        for title, name in (
            (f"Recall for {share}", f"recall {share}"),
            (f"False alarms for {share}", f"recall {share}: cost"),
        )
    },
    f"--false-alarms {FALSE_ALARMS}": {"False alarms": "false alarms", "Missed": "missed"},
}


def show(results: Mapping[str, Sequence[Figures]]) -> None:
    """Print the tables. A figure that not every draw has is followed by the number that do."""
    present = {name for draws in results.values() for each in draws for name in each}
    for heading, wanted in _TABLES.items():
        if not (columns := {title: name for title, name in wanted.items() if name in present}):
            continue
        print(f"\n{heading}\n\n| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
        for problem, draws in results.items():
            cells, mean = [], means(draws)
            for name in columns.values():
                count = sum(name in each for each in draws)
                cells.append(
                    f"{mean[name]:.1%}" + f" ({count})" * (count < len(draws)) if count else ""
                )
            print(f"| {problem} | {' | '.join(cells)} |")
