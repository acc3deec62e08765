"""Print one of the paper's tables beside our figures, after making the runs that it still lacks.

Usage: python benchmarks/tables.py TABLE [--mnist FILE] [--cifar10 FILE] [--flickr8k FOLDER]

Results are kept in paper_runs.jsonl, and a stopped run resumes. To run everything again, name a new
--results file. Once `search` is done, different tables can run at once.
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paper_runs import Runs

Rows = Iterator[list[str]]
Result = dict[str, Any] | None
RESULTS = Path(__file__).with_name("paper_runs.jsonl")
NOT_RUN = "not run"
RECIPES = ("paper", "default")
NAMES = {"mnist": "MNIST", "cifar10": "CIFAR-10"}
SPLITS = [0, 1, 2]
SHORT_STEPS, MIDDLE_STEPS, LONG_STEPS = 2000, 8000, 50_000
OPEN_CHOICES: list[list[dict[str, Any]]] = [
    [{}],
    [{"activation": "relu"}, {"activation": "tanh"}],
    [{"gamma": 0.1}, {"gamma": 10.0}],
    [{"precision": 1.0}, {"precision": 100.0}],
]
ADDITIONS: list[dict[str, Any]] = [
    {"augment": "upright"},
    {"augment": "upright", "consistency_weight": 10.0},
    {"mask": 0.6, "latent_label_weight": 1.0},
    {"estimator": "straight_through"},
    {"pooling": "activation"},
    {"normalization": True},
    {"code_size": 64},
    {"bound_weight": 0.1},
    {"learning_rate": 0.003, "schedule": "cosine"},
]
# The steps of a run, by table and recipe.
STEPS = {
    "mnist": {"paper": 10_000, "default": 4000},
    "cifar10": {"paper": 4000, "default": 4000},
    "few": {"paper": 3000, "default": 2000},
    "captions": {"paper": 3000, "default": 1500},
}
# Table 3 is reduced: small images, and for both recipes the default's small caption head.
CAPTION_SIZES = {"size": 32, "caption_units": 256, "word_size": 128}
# The paper's figures. Table 1 has the error and the milliseconds, Table 3 BLEU-1, BLEU-4 and
# perplexity.
TABLE_1 = {
    "mnist": {"VAE": "0.38, 0.007", "VAE-d": "0.42, 0.007"},
    "cifar10": {"VAE": "8.19, 0.02", "VAE-d": "10.74, 0.02"},
}
TABLE_2 = {
    10: ("5.83 ± 0.97", "1.49 ± 0.36"),
    60: ("2.19 ± 0.19", "0.77 ± 0.09"),
    100: ("1.75 ± 0.14", "0.63 ± 0.06"),
    300: ("1.42 ± 0.08", "0.51 ± 0.04"),
}
TABLE_3 = {
    "two-step": ("Two-step", "0.61, 0.17, 15.82"),
    "joint": ("Joint", "0.70, 0.22, 15.24"),
    "alone": ("Joint, on half of the images", ""),
    "half": ("The same, and the other half uncaptioned", "0.72, 0.25, 13.24"),
}


def _percent(errors: list[float | None]) -> str:
    """The mean, and the deviation between runs."""
    values = [100 * error for error in errors if error is not None]
    if len(values) < len(errors):
        return NOT_RUN
    spread = f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.2f}{spread}"


def _errors(*results: Result, key: str = "error") -> str:
    return _percent([result[key] if result else None for result in results])


def _named(changes: dict[str, Any]) -> str:
    return ", ".join(f"`{name}={value!r}`" for name, value in changes.items()) or "None"


def _short(runs: Runs, changes: dict[str, Any], steps: int = SHORT_STEPS) -> Result:
    """A run that chooses a setting, and so leaves the test set unread."""
    fixed = {"data": "mnist", "recipe": "paper", "labels": 100, "seed": 100, "test": False}
    return runs.get("classify", **fixed, steps=steps, **changes)


def _tried(runs: Runs) -> Iterator[tuple[dict[str, Any], float]]:
    """The search: each open choice in turn, on top of the best settings so far."""
    found: list[tuple[dict[str, Any], float]] = []
    for options in OPEN_CHOICES:
        best = min(found, key=lambda pair: pair[1])[0] if found else {}
        for option in options:
            if not (result := _short(runs, best | option)):
                raise SystemExit("The search has not been run. Pass --mnist.")
            found.append((best | option, result["validation_error"]))
            yield found[-1]


def chosen(runs: Runs) -> dict[str, Any]:
    """What every run of the paper's recipe takes for the choices that the paper leaves open."""
    return min(_tried(runs), key=lambda pair: pair[1])[0]


def search(runs: Runs) -> Rows:
    yield ["Change to `Recipe.paper()`", "Validation error, %"]
    for changes, error in _tried(runs):
        yield [_named(changes), _percent([error])]


def _settings(runs: Runs, table: str, recipe: str) -> dict[str, Any]:
    return {"recipe": recipe, "steps": STEPS[table][recipe]} | (
        chosen(runs) if recipe == "paper" else {}
    )


def _few(runs: Runs, labels: int, seed: int, settings: dict[str, Any]) -> Result:
    return runs.get("classify", data="mnist", labels=labels, seed=seed, test=True, **settings)


def _over_splits(runs: Runs, labels: int, settings: dict[str, Any]) -> str:
    return _errors(*(_few(runs, labels, seed, settings) for seed in SPLITS))


def long_run(runs: Runs) -> Rows:
    yield ["Steps", "Best step", "Validation error, %", "Test error, %"]
    for steps in (STEPS["few"]["paper"], LONG_STEPS):
        result = _few(runs, 100, 0, _settings(runs, "few", "paper") | {"steps": steps})
        kept = f"{result['kept_step']:,}" if result else ""
        yield [f"{steps:,}", kept, _errors(result, key="validation_error"), _errors(result)]


def additions(runs: Runs) -> Rows:
    yield ["Addition", "Steps", "Validation error, %"]
    short = [(changes, SHORT_STEPS) for changes in [{}, *ADDITIONS]]
    # Only the runs with augmentation are still far from flat when a short one ends.
    longer = [(changes, MIDDLE_STEPS) for changes in ADDITIONS if "augment" in changes]
    for changes, steps in short + longer:
        result = _short(runs, chosen(runs) | changes, steps)
        yield [_named(changes), f"{steps:,}", _errors(result, key="validation_error")]


def _all(runs: Runs, data: str, recipe: str, changes: dict[str, Any]) -> Result:
    settings = _settings(runs, data, recipe) | changes
    if recipe == "default":  # Every image has a label, so none needs a target.
        settings |= {"consistency_weight": 0.0, "latent_label_weight": 0.0}
    return runs.get("classify", data=data, labels=None, seed=0, test=True, **settings)


def table_1(runs: Runs) -> Rows:
    yield ["Data", "Model", "Published", "`paper`", "Default"]
    for data, name in NAMES.items():
        for model, changes in (("VAE", {}), ("VAE-d", {"pooling": "max"})):
            results = [_all(runs, data, recipe, changes) for recipe in RECIPES]
            ours = [f"{_errors(one)}, {one['ms']:.2f}" if one else NOT_RUN for one in results]
            yield [name, model, TABLE_1[data][model], *ours]


def heads(runs: Runs) -> Rows:
    yield ["Data", "Labels", "`paper`: SVM", "Softmax", "Default: SVM", "Softmax"]
    columns = [(recipe, head) for recipe in RECIPES for head in ({}, {"head": "softmax"})]
    few = (_settings(runs, "few", recipe) | head for recipe, head in columns)
    yield ["MNIST", "100", *(_over_splits(runs, 100, settings) for settings in few)]
    for data, name in NAMES.items():
        yield [name, "All", *(_errors(_all(runs, data, *column)) for column in columns)]


def table_2(runs: Runs) -> Rows:
    yield ["ξ", "Labels per class", "Published", "`paper`", "Default"]
    counts, alone = [10 * each for each in TABLE_2], []
    for recipe, more in (("paper", {}), ("default", {"contrast_weight": 1.0})):
        settings = _settings(runs, "few", recipe) | more
        alone.append(runs.get("transduce", data="mnist", labels=counts, seeds=SPLITS, **settings))
    for each, (published, _) in TABLE_2.items():
        ours = [_percent(one["errors"][str(10 * each)]) if one else NOT_RUN for one in alone]
        yield ["0", str(each), published, *ours]
    for each, (_, published) in TABLE_2.items():
        ours = [_over_splits(runs, 10 * each, _settings(runs, "few", one)) for one in RECIPES]
        yield ["Above 0", str(each), published, *ours]


def table_3(runs: Runs) -> Rows:
    yield ["Model", "Published", "`paper`", "Default"]
    for way, (name, published) in TABLE_3.items():
        cells = [name, published]
        for recipe in RECIPES:
            settings = _settings(runs, "captions", recipe)
            result = runs.get("caption", data="flickr8k", way=way, **CAPTION_SIZES, **settings)
            form = "{bleu_1:.2f}, {bleu_4:.3f}, {perplexity:.1f}; {cider:.2f}, {shuffled_cider:.2f}"
            cells.append(form.format(**result) if result else NOT_RUN)
        yield cells


TABLES = {
    "search": search,
    "long": long_run,
    "additions": additions,
    "1": table_1,
    "heads": heads,
    "2": table_2,
    "3": table_3,
}


def lines(name: str, runs: Runs) -> Iterator[str]:
    """A table in Markdown."""
    for number, cells in enumerate(TABLES[name](runs)):
        yield f"| {' | '.join(cells)} |"
        if not number:
            yield "|---" * len(cells) + "|"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    names = ("mnist", "cifar10", "flickr8k")
    for name in names:
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    runs = Runs({name: getattr(args, name) for name in names}, args.results)
    for line in lines(args.table, runs):
        print(line, flush=True)


if __name__ == "__main__":
    main()
