"""Print one of the paper's tables beside our figures, after making the runs that it still lacks.

Usage: python -m benchmarks.paper.tables TABLE [--mnist FILE] [--cifar10 FILE] [--cifar100 FILE]
       [--flickr8k FOLDER]

Results are kept in runs.jsonl, and a stopped run resumes. To run everything again, name a new
--results file. Once `search` is done, different tables can run at once.
"""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import flags
from benchmarks.paper.runs import Runs

Rows = Iterator[list[str]]
Result = dict[str, Any] | None
RESULTS = Path(__file__).with_name("runs.jsonl")
NOT_RUN = "not run"
RECIPES = ("paper", "default")
NAMES = {"mnist": "MNIST", "cifar10": "CIFAR-10"}
SPLITS = [0, 1, 2]
SHORT_STEPS, MIDDLE_STEPS, LONG_STEPS = 1000, 4000, 8000
# Each data set's search takes these in turn. CIFAR-10's starts where MNIST's ends.
OPEN_CHOICES: dict[str, list[dict[str, Any]]] = {
    "mnist": [
        {},
        {"estimator": "nvil_scaled"},
        {"activation": "relu"},
        {"mlp_scale": 6.0},
        {"mlp_scale": 25.0},
        {"gamma": 10.0},
        {"precision": 100.0},
        {"code_deviation": 0.02},
    ],
    "cifar10": [{}, {"centre": 0.5}, {"code_deviation": 0.005}, {"top_activation": True}],
}
ADDITIONS: list[dict[str, Any]] = [
    {"estimator": "straight_through"},
    {"mask": 0.6, "latent_label_weight": 1.0},
    {"code_size": 64},
    {"augment": "upright"},
    {"augment": "upright", "consistency_weight": 10.0},
]
# What parts the printed model from a plain CNN, taken away one after another.
ABLATIONS: dict[str, dict[str, Any]] = {
    "The `paper` VAE": {},
    "Max pooling in place of the switches": {"pooling": "max"},
    "And no decoder": {"bound_weight": 0.0},
    "And a softmax in place of the SVM": {"head": "softmax"},
}
# The steps of a run, by table and recipe.
STEPS = {
    "search": {"mnist": 600, "cifar10": 300},
    "mnist": {"paper": 6000, "default": 4000},
    "cifar10": {"paper": 1500, "default": 4000},
    "cifar100": {"paper": 1500, "default": 4000},
    "few": {"paper": 1500, "default": 2000},
    "captions": {"paper": 2000, "default": 1500},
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


def _unscored(runs: Runs, data: str, labels: int | None, steps: int, **changes: Any) -> Result:
    """A run that chooses a setting, and so leaves the test set unread."""
    fixed = {"data": data, "recipe": "paper", "labels": labels, "seed": 100, "test": False}
    return runs.get("classify", **fixed, steps=steps, **changes)


def _tried(runs: Runs, data: str) -> Iterator[tuple[dict[str, Any], float, dict[str, Any]]]:
    """The search: each choice on top of the best settings so far, its error, and the new best."""
    best, least = {} if data == "mnist" else chosen(runs, "mnist"), 1.0
    for option in OPEN_CHOICES[data]:
        if not (result := _unscored(runs, data, None, STEPS["search"][data], **best | option)):
            raise SystemExit(f"The search has not been run. Pass --{data}.")
        if result["validation_error"] < least:
            best, least = best | option, result["validation_error"]
        yield option, result["validation_error"], best


def chosen(runs: Runs, data: str) -> dict[str, Any]:
    """What a data set's runs of the paper's recipe take for the choices that it leaves open."""
    return list(_tried(runs, data))[-1][2]


def search(runs: Runs) -> Rows:
    yield ["Data", "Change", "Validation error, %", "Kept"]
    for data, name in NAMES.items():
        for option, error, best in _tried(runs, data):
            kept = "Yes" if option.items() <= best.items() else "No"
            yield [name, _named(option), _percent([error]), kept * bool(option)]


def _settings(runs: Runs, table: str, recipe: str) -> dict[str, Any]:
    data = "cifar10" if table in ("cifar10", "cifar100", "captions") else "mnist"
    return {"recipe": recipe, "steps": STEPS[table][recipe]} | (
        chosen(runs, data) if recipe == "paper" else {}
    )


def _few(runs: Runs, labels: int, seed: int, settings: dict[str, Any], kind: str) -> Result:
    return runs.get(kind, data="mnist", labels=labels, seed=seed, test=True, **settings)


def _over_splits(runs: Runs, labels: int, recipe: str, kind: str = "classify", **more: Any) -> str:
    settings = _settings(runs, "few", recipe) | more
    return _errors(*(_few(runs, labels, seed, settings, kind) for seed in SPLITS))


def additions(runs: Runs) -> Rows:
    yield ["With 100 labels", "Steps", "Validation error, %"]
    tuned = chosen(runs, "mnist")
    rows = [("As printed", {}, SHORT_STEPS), ("Tuned", tuned, SHORT_STEPS)]
    rows.append(("Tuned", tuned, LONG_STEPS))
    for each in ADDITIONS:  # Only the runs with augmentation are far from flat after a short one.
        steps = MIDDLE_STEPS if "augment" in each else SHORT_STEPS
        rows.append((f"Tuned, {_named(each)}", tuned | each, steps))
    for name, changes, steps in rows:
        result = _unscored(runs, "mnist", 100, steps, **changes)
        yield [name, f"{steps:,}", _errors(result, key="validation_error")]


def _all(runs: Runs, data: str, recipe: str, kind: str = "classify", **changes: Any) -> Result:
    settings = _settings(runs, data, recipe) | changes
    if recipe == "default":  # Every image has a label, so none needs a target.
        settings |= {"consistency_weight": 0.0, "latent_label_weight": 0.0}
    return runs.get(kind, data=data, labels=None, seed=0, test=True, **settings)


def table_1(runs: Runs) -> Rows:
    yield ["Data", "Model", "Published", "`paper`", "Plain CNN", "Default"]
    for data, name in NAMES.items():
        for model, changes in (("VAE", {}), ("VAE-d", {"pooling": "max"})):
            results = [_all(runs, data, recipe, **changes) for recipe in RECIPES]
            ours = [f"{_errors(one)}, {one['ms']:.2f}" if one else NOT_RUN for one in results]
            plain = _errors(_all(runs, data, "paper", "plain"))
            yield [name, model, TABLE_1[data][model], ours[0], plain, ours[1]]


def cifar100(runs: Runs) -> Rows:
    yield ["Data", "Published", "`paper`", "Plain CNN", "Default", "Plain CNN of its shape"]
    kinds = [(recipe, kind) for recipe in RECIPES for kind in ("classify", "plain")]
    yield ["CIFAR-100", "35.01", *(_errors(_all(runs, "cifar100", *each)) for each in kinds)]


def ablation(runs: Runs) -> Rows:
    yield ["Test error, %", *NAMES.values()]
    changes: dict[str, Any] = {}
    for name, change in ABLATIONS.items():
        changes |= change
        yield [name, *(_errors(_all(runs, data, "paper", **changes)) for data in NAMES)]
    yield ["The plain CNN", *(_errors(_all(runs, data, "paper", "plain")) for data in NAMES)]


def heads(runs: Runs) -> Rows:
    yield ["Data", "Labels", "SVM", "Softmax"]
    each: list[dict[str, Any]] = [{}, {"head": "softmax"}]
    yield ["MNIST", "100", *(_over_splits(runs, 100, "default", **head) for head in each)]
    for data, name in NAMES.items():
        yield [name, "All", *(_errors(_all(runs, data, "default", **head)) for head in each)]


def table_2(runs: Runs) -> Rows:
    yield ["ξ", "Labels per class", "Published", "`paper`", "Plain CNN", "Default"]
    counts, alone = [10 * each for each in TABLE_2], []
    for recipe, more in (("paper", {}), ("default", {"contrast_weight": 1.0})):
        settings = _settings(runs, "few", recipe) | more
        alone.append(runs.get("transduce", data="mnist", labels=counts, seeds=SPLITS, **settings))
    plain = {each: _over_splits(runs, 10 * each, "paper", "plain") for each in TABLE_2}
    for each, (published, _) in TABLE_2.items():
        ours = [_percent(one["errors"][str(10 * each)]) if one else NOT_RUN for one in alone]
        yield ["0", str(each), published, ours[0], plain[each], ours[1]]
    for each, (_, published) in TABLE_2.items():
        ours = [_over_splits(runs, 10 * each, recipe) for recipe in RECIPES]
        yield ["Above 0", str(each), published, ours[0], plain[each], ours[1]]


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
    "additions": additions,
    "1": table_1,
    "cifar100": cifar100,
    "ablation": ablation,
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
    parser = flags.parser(__doc__)
    parser.add_argument("table", choices=TABLES)
    names = ("mnist", "cifar10", "cifar100", "flickr8k")
    for name in names:
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    runs = Runs({name: getattr(args, name) for name in names}, args.results)
    for line in lines(args.table, runs):
        print(line, flush=True)


if __name__ == "__main__":
    main()
