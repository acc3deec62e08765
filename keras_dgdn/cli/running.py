"""A whole run: train, export, score and report."""

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

import dgdn_runtime
from keras_dgdn.cli import captioning, classifying, console, describing, fitting, run_folder
from keras_dgdn.cli.opening import KerasPredictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, ImageSet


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
        "head": model.head and model.head.kind,
        "backbone": model.backbone and model.backbone.checksum,
        "two steps": model.two_step or None,
        "earlier model": hashlib.sha256(b"".join(w.tobytes() for w in weights)).hexdigest(),
    }


def _describe(catalogue: Catalogue, data: ImageSet) -> dict[str, Any]:
    """Count the training images, and say what was found."""
    y, names = data.train.y, data.class_names
    counts = np.bincount(y[y != UNLABELED], minlength=len(names)).tolist()
    labeled, shape = len(data.train.labeled()), "×".join(map(str, data.image_shape))
    skipped = catalogue.problems.counts["unreadable files"]
    known = "captioned" if catalogue.has_captions else f"labeled, in {len(names)} classes"
    console.say(
        f"Training on {len(y):,} images of {shape}"
        + (f": {labeled:,} {known}." if labeled else ".")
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
        "classes": dict(zip(names, counts, strict=False)),
        "notes": catalogue.notes.lines(20),
        "problems": catalogue.problems.lines(20),
    }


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
    alone = None
    if compare:
        kind = "captions" if catalogue.has_captions else "labels"
        console.say(f"Training on the {kind} alone, to compare.")
        path = run_folder.unfinished(out) / "labels-only.npz"
        alone, _ = fitting.fit(plan, fitting.labels_alone(data), path)
    console.say("Exporting, scoring and writing the report.")
    run_folder.write_model(out, model)
    # The ONNX file would compute a backbone's features again.
    served = KerasPredictor(model) if model.backbone else dgdn_runtime.load(out / "model.onnx")
    metrics |= {
        "architecture": model.architecture,
        "backbone": model.backbone and model.backbone.name,
        "seed": model.seed,
        "steps": done.history["step"][-1],
        "kept_step": done.best_step,
        "seconds": round(done.seconds, 1),
        "history": done.history,
    }
    ending = captioning if catalogue.has_captions else classifying if model.head else describing
    lines = ending.conclude(out, data, model, served, alone, metrics)
    run_folder.finish(out, catalogue, metrics)
    for warning in metrics["warnings"]:
        console.say(f"Warning: {warning}")
    print(*lines, sep="\n")
    print(f"Model: {out / 'model.keras'} and {out / 'model.onnx'}\nReport: {out / 'report.html'}")
    return model, metrics
