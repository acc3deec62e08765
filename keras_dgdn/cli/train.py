"""`dgdn train`."""

import os
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

import dgdn_runtime
from dgdn_runtime import InputError
from keras_dgdn.cli import console, run_folder
from keras_dgdn.data import folder, npz
from keras_dgdn.data.images import UNLABELED, TrainingSet
from keras_dgdn.report.scores import score
from keras_dgdn.training.length import check_request

OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace an earlier run in RUN.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="Fixes every random choice.")]


def _describe(data: TrainingSet) -> dict[str, Any]:
    """Count what was found, say it, and refuse what cannot be trained on."""
    for note in data.notes:
        console.say(note)
    y = data.train.y
    counts = np.bincount(y[y != UNLABELED], minlength=len(data.class_names)).tolist()
    classes = dict(zip(data.class_names, counts, strict=True))
    present = [name for name, count in classes.items() if count]
    if len(present) < 2:
        raise InputError(
            f"Expected labeled images of two or more classes. Found only {present[0]!r}."
        )
    if missing := [name for name in classes if name not in present]:
        console.say(f"Warning: no training image has the label {', '.join(map(repr, missing))}.")
    labeled, shape = sum(counts), "×".join(map(str, data.preprocessing.image_shape))
    console.say(f"{len(y):,} images of {shape}: {labeled:,} labeled, in {len(classes)} classes.")
    return {"images": len(y), "labeled": labeled, "unlabeled": len(y) - labeled, "classes": classes}


def run_training(
    source: Path, data: TrainingSet, out: Path, length: dict[str, Any], **options: Any
) -> tuple[Any, dict[str, Any]]:
    """Train, write the run's folder, and score the ONNX file on any held-out images."""
    metrics = {"source": os.path.abspath(source)} | _describe(data)
    console.start_keras()
    from keras_dgdn.cli.training_progress import TrainingProgress
    from keras_dgdn.models.labeled_vae import LabeledVAE

    model = LabeledVAE(data.preprocessing.image_shape, data.class_names, **options)
    model.pixel_scale.set(data.preprocessing)
    started = time.monotonic()
    with TrainingProgress() as progress:
        history = model.fit(
            *data.train, validation_data=data.validation, callbacks=[progress], verbose=0, **length
        )
    metrics |= {
        "seed": model.seed,
        "steps": int(model.optimizer.iterations.numpy()),
        "seconds": round(time.monotonic() - started, 1),
        "history": history.history,
    }
    console.say("Saving and exporting.")
    run_folder.write_model(out, model)
    served = dgdn_runtime.load(out / "model.onnx")
    for name, split in (("validation", data.validation), ("test", data.test)):
        if split is not None:
            labels = (None if n == UNLABELED else data.class_names[n] for n in split.y)
            metrics[name] = scores = score(
                zip(labels, (r.label for r in served.stream(split.x)), strict=True)
            )
            print(
                name.capitalize(),
                "error: {error:.2%} on {images:,} held-out images".format(**scores),
            )
    run_folder.write_metrics(out, metrics)
    print(f"Model: {out / 'model.keras'} and {out / 'model.onnx'}")
    return model, metrics


def train(
    images: Annotated[
        Path, typer.Argument(help="A folder per class beside unlabeled images, or an .npz file.")
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")],
    seed: SeedOption = 0,
    steps: Annotated[
        int | None, typer.Option(help="The run's length. By default, the recipe's.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="The run's length as a time.")] = None,
    augment: Annotated[
        Literal["upright", "photo", "overhead", "none"] | None,
        typer.Option(help="What leaves a label unchanged. The default, upright, never mirrors."),
    ] = None,
    recipe: Annotated[
        Literal["default", "paper", "vae-d"], typer.Option(help="How to train.")
    ] = "default",
    head: Annotated[
        Literal["svm", "softmax"], typer.Option(help="The classifier on the code.")
    ] = "svm",
    architecture: Annotated[
        str | None, typer.Option(help="The network, such as '30@8/3, 80@6'.")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=2048,
            help=f"Resize files to this longer side. By default at most {folder.DEFAULT_SIDE}.",
        ),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Train a classifier, and write model.keras, model.onnx and metrics.json in RUN."""
    length = {"steps": steps, "minutes": minutes}
    check_request(**length)
    run_folder.check_free(out, overwrite)
    if not npz.is_npz(images):
        data = folder.read_training_set(images, size, console.track)
    elif size is None:
        data = npz.read_training_set(images)
    else:
        raise InputError("Expected no --size with an .npz file: its arrays are used as they are.")
    options = {"recipe": recipe, "head": head, "architecture": architecture, "augment": augment}
    run_training(images, data, out, length, seed=seed, **options)
