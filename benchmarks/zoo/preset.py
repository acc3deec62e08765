"""Train one of the zoo's presets from its recipe.json, score it, and write its folder.

Usage: python -m benchmarks.zoo.preset NAME DATA

DATA is an .npz file with the keys of mnist.npz, or Flickr8k's folder. For `photos`, it is a folder
that has both `flickr8k/` and `cifar.npz`, and for `caltech101` one that has that folder. If the
run is stopped, the same command resumes it. Run `benchmarks.zoo.cards` afterwards.
"""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
from PIL import Image
from sklearn.svm import LinearSVC

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.timing import hardware
from benchmarks.sets import arrays, flickr8k, real
from benchmarks.zoo import photos, self_critical
from dgdn_runtime.storage import replacing
from keras_dgdn import migrating
from keras_dgdn.judging import caption_scores
from keras_dgdn.learners.fitting import fit
from keras_dgdn.model_predictor import ModelPredictor
from keras_dgdn.progress.display import Display
from keras_dgdn.progress.reports import Reporter

ROOT = Path(__file__).resolve().parents[2]
SVM_SPLITS, SVM_COST = 5, 1.0


def round_kernels(model: Any) -> None:
    """Round each kernel to bfloat16's values, so that the model's file packs to half."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(keras.ops.cast(keras.ops.cast(weight, "bfloat16"), weight.dtype))


class Rounding(keras.callbacks.Callback):
    """Ends a run with `round_kernels`."""

    def on_train_end(self, logs: Any = None) -> None:
        round_kernels(self.model)


def _cost(done: Any) -> dict[str, Any]:
    minutes = round(done.seconds / 60, 1)
    return {"kept_step": done.best_step, "minutes": minutes, "hardware": hardware()}


def train(plan: dict[str, Any], path: Path, x: Any, y: Any, held_out: Any = None) -> Any:
    """The model as it will be stored, in float32, and what its training cost."""
    recipe = dgdn.Recipe(**migrating.recipe(plan["recipe"]))
    model = getattr(dgdn, plan["model"])(x.shape[1:], recipe=recipe, **plan["arguments"])
    keywords = {"steps": recipe.steps, "validation_data": held_out, "after": [Rounding()]}
    checkpoint = fit(model, x, y, checkpoint=path, reporter=Reporter(Display()), **keywords)
    return model.plain_copy(), _cost(checkpoint)


def classifier(plan: dict[str, Any], data: Path, checkpoint: Path) -> Any:
    """Train with all the labels or with some, and score on the test split."""
    wanted, seed = plan["data"], plan["arguments"]["seed"]
    if "folder" in wanted:
        read = real.load(data, data, wanted["folder"], plan["arguments"]["backbone"], False)
        assert read.class_names == plan["arguments"]["classes"]
        problem: Any = read.x, read.y, read.x_scored, read.y_scored
    elif "labels" in wanted:
        problem = arrays.make_problem(data, wanted["labels"], seed)[:4]
    else:
        problem = arrays.read_all(data)
    x, y, x_test, y_test = problem
    model, cost = train(plan, checkpoint, x, y)
    guesses = model.predict(x_test, 250, verbose=0).argmax(axis=1)
    return model, cost | {"error": float(np.mean(guesses != y_test)), "images": len(y_test)}


def images_alone(plan: dict[str, Any], data: Path, checkpoint: Path) -> Any:
    """Scored by a linear SVM on its codes, for several choices of the few labels."""
    x, _, x_test, y_test = arrays.read_all(data)
    model, cost = train(plan, checkpoint, x, None)
    codes, errors = model.encode(x_test), []
    for seed in range(SVM_SPLITS):
        x, y, *_ = arrays.make_problem(data, plan["data"]["svm_labels"], seed)
        svm = LinearSVC(C=SVM_COST, dual=False).fit(model.encode(x[y >= 0]), y[y >= 0])
        errors.append(round(1 - svm.score(codes, y_test), 6))
    return model, cost | {"error": round(float(np.mean(errors)), 6), "errors": errors}


def captioner(plan: dict[str, Any], data: Path, checkpoint: Path) -> Any:
    """The development images choose the checkpoint."""
    (x, y), held_out, (x_test, references) = (
        flickr8k.read(data, split, plan["data"]["size"]) for split in ("train", "dev", "test")
    )
    model, cost = train(plan, checkpoint, x, y, held_out)
    started = time.process_time()
    self_critical.train(model, x, y, **plan["self_critical"])
    round_kernels(model)
    cost["self_critical_minutes"] = round((time.process_time() - started) / 60, 1)
    model.modelled.keep(x_test)  # The backbone's features then serve both scores.
    scores = caption_scores.score(model.caption(x_test), references)
    return model, cost | scores | {"perplexity": model.perplexity(x_test, references)}


def general(plan: dict[str, Any], data: Path, checkpoint: Path) -> Any:
    """The network that learns a backbone's features."""
    model, pupil, x, rows = photos.prepare(plan, data)
    keywords: dict[str, Any] = {"steps": model.recipe.steps, "after": [Rounding()]}
    done = fit(pupil, x, rows, checkpoint=checkpoint, reporter=Reporter(Display()), **keywords)
    return model.plain_copy(), _cost(done) | {"error": photos.probe_error(model, data)}


def stored_outputs(model: Any) -> dict[str, np.ndarray]:
    """Made-up images, as no data set's may be kept here, and what the model gives for them."""
    height, width, channels = model.image_shape
    blots = np.random.default_rng(0).integers(0, 256, (3, 5, 5, channels), "uint8")
    grown = [
        Image.fromarray(b.squeeze()).resize((width, height), Image.Resampling.BOX) for b in blots
    ]
    images = np.array(grown).reshape(-1, height, width, channels)
    found = ModelPredictor(model).compute(images)
    return {"image": images} | {name: each for name, each in found.items() if name != "heat"}


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("name")
    parser.add_argument("data", type=Path)
    parser.add_argument("--zoo", type=Path, default=ROOT / "zoo")
    parser.add_argument("--runs", type=Path, default=ROOT / "runs", help="where checkpoints go")
    args = parser.parse_args()

    folder = args.zoo / args.name
    plan = json.loads((folder / "recipe.json").read_bytes())
    if "source" not in plan["card"]:
        parser.error(f"{args.name} was trained in a way that this release no longer has")
    digest = hashlib.sha256(json.dumps(plan | {"card": None}).encode()).hexdigest()[:8]
    kinds = {"LabeledVAE": classifier, "ImageVAE": images_alone, "CaptioningVAE": captioner}
    kind = general if "teacher" in plan["data"] else kinds[plan["model"]]
    model, results = kind(plan, args.data, args.runs / f"{args.name}-{digest}.npz")
    print(text := json.dumps(results, indent=2))
    model.save_to_preset(folder)
    with replacing(folder / "outputs.npz") as draft:
        np.savez_compressed(draft, allow_pickle=False, **stored_outputs(model))
    with replacing(folder / "results.json") as draft:
        draft.write_text(text + "\n")


if __name__ == "__main__":
    main()
