"""A whole run: train, export, score and report."""

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

import dgdn_runtime
from keras_dgdn.cli import console, fitting, run_folder
from keras_dgdn.cli.opening import KerasPredictor
from keras_dgdn.data import splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet, sample
from keras_dgdn.report import health, outcome, page, scores

# The warnings, the map and the search for wrong labels look at this many labeled training images,
# and at as many unlabeled ones.
_LOOKED_AT = 3000


def _settings(plan: fitting.Plan, data: ImageSet) -> dict[str, Any]:
    """Everything but the data that decides a run's result."""
    model = plan.build(data)
    weights = plan.earlier.get_weights() if plan.earlier else []
    return {
        "steps": plan.steps,
        "minutes": plan.minutes,
        "seed": model.seed,
        "size": model.image_shape,
        "recipe": dataclasses.asdict(model.recipe),
        "architecture": model.architecture,
        "augment": model.augment if isinstance(model.augment, str) else "a layer",
        "head": model.head.kind,
        "earlier model": hashlib.sha256(b"".join(w.tobytes() for w in weights)).hexdigest(),
    }


def _describe(catalogue: Catalogue, data: ImageSet) -> dict[str, Any]:
    """Count the training images, and say what was found."""
    y, names = data.train.y, data.class_names
    counts = np.bincount(y[y != UNLABELED], minlength=len(names)).tolist()
    labeled, shape = sum(counts), "×".join(map(str, data.image_shape))
    skipped = catalogue.problems.counts["unreadable files"]
    console.say(
        f"Training on {len(y):,} images of {shape}: {labeled:,} labeled, in {len(names)} classes."
        + (f" Validating on {len(data.validation.labeled()):,}." if data.validation else "")
        + (f" Unreadable files skipped: {skipped:,}." if skipped else "")
    )
    return {
        "source": os.path.abspath(catalogue.source),
        "image_shape": data.image_shape,
        "images": len(y),
        "labeled": labeled,
        "unlabeled": len(y) - labeled,
        "unreadable": skipped,
        "classes": dict(zip(names, counts, strict=True)),
        "notes": catalogue.notes.lines(20),
        "problems": catalogue.problems.lines(20),
    }


def _warnings(training: outcome.Outcome, data: ImageSet, history: dict[str, Any]) -> list[str]:
    unlabeled = training.guesses[training.y == UNLABELED]
    guesses = unlabeled if len(unlabeled) >= len(training.guesses) / 2 else training.guesses
    found = health.collapse(guesses, data.train.y[data.train.labeled()], data.class_names)
    if data.validation:
        found += health.late_fall(history["val_accuracy"], len(data.validation.labeled()))
    return found


def run(
    catalogue: Catalogue,
    data: ImageSet,
    plan: fitting.Plan,
    out: Path,
    overwrite: bool,
    compare: bool = False,
) -> tuple[Any, dict[str, Any]]:
    """Write the run's folder, going on from an unfinished run there. Returns model and metrics."""
    plan = plan.sized(data)
    if run_folder.begin(out, run_folder.fingerprint(catalogue) | _settings(plan, data), overwrite):
        console.say(f"Resuming the unfinished run in {out}.")
    metrics = _describe(catalogue, data)
    model, done = fitting.fit(plan, data, run_folder.unfinished(out) / "main.npz")
    if compare:
        console.say("Training on the labels alone, to compare.")
        path = run_folder.unfinished(out) / "labels-only.npz"
        alone, _ = fitting.fit(plan, fitting.labels_alone(data), path)
    console.say("Exporting, scoring and writing the report.")
    run_folder.write_model(out, model)
    served, scored = dgdn_runtime.load(out / "model.onnx"), None
    others = sample(np.flatnonzero(data.train.y == UNLABELED), _LOOKED_AT)
    training = outcome.predict(
        served, data.train, np.append(data.train.labeled(_LOOKED_AT), others)
    )
    metrics |= {
        "architecture": model.architecture,
        "seed": model.seed,
        "steps": done.history["step"][-1],
        "kept_step": done.best_step,
        "seconds": round(done.seconds, 1),
        "temperature": float(model.head.temperature.numpy()),
        "warnings": _warnings(training, data, done.history),
        "history": done.history,
    }
    lines = []
    for name, split in (("validation", data.validation), ("test", data.test)):
        if split:
            scored = outcome.predict(served, split, split.labeled())
            metrics[name] = scored.score()
            lines.append(f"{name.capitalize()} error: {scores.describe(metrics[name])}")
    if compare and scored:
        other = outcome.predict(KerasPredictor(alone), scored.split, scored.rows)
        metrics["comparison"] = scores.compare(scored.right, other.right)
        lines.append(scores.verdict(metrics["comparison"]))
    page.write_report(out / "report.html", model, metrics, training, scored)
    run_folder.finish(out, catalogue, metrics)
    for warning in metrics["warnings"]:
        console.say(f"Warning: {warning}")
    print(*lines or [splitting.NO_ESTIMATE], sep="\n")
    print(f"Model: {out / 'model.keras'} and {out / 'model.onnx'}\nReport: {out / 'report.html'}")
    return model, metrics
