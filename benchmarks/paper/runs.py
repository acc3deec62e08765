"""The runs behind the paper's tables. Each is made once, and its result is kept."""

import dataclasses
import hashlib
import json
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import keras_dgdn as dgdn
from benchmarks.common.plain_cnn import plain_twin
from benchmarks.common.timing import hardware
from benchmarks.sets import flickr8k
from benchmarks.sets.arrays import make_problem, read_all
from keras_dgdn.judging import caption_scores
from keras_dgdn.learners.fitting import fit
from keras_dgdn.learning.transductive import fit_transductive
from keras_dgdn.training.optimizer import make_optimizer

ROOT = Path(__file__).resolve().parents[2]
# As in section 5.2 for MNIST: a sixth of the training images only decide where a run stops.
HELD_OUT = {"mnist": 10_000, "cifar10": 5_000, "cifar100": 5_000}
TRANSDUCED = 10_000
# A `paper` run and its plain twin are scored on this many of the held-out images.
WATCHED = 2500
SHOWN = ("label", "switch_kl")


def _recipe(name: str, changes: dict[str, Any], captions: bool = False) -> dgdn.Recipe:
    if name == "paper":
        # `inference` serves early stopping alone: one pass with the switches' mean, not 50 draws.
        return dgdn.Recipe.paper(inference="mean", **changes)
    return dgdn.Recipe.default(captions=captions, **changes)


def _error(model: Any, x: np.ndarray, y: np.ndarray) -> float:
    return float(np.mean(model.predict(x, 250, verbose=0).argmax(axis=1) != y))


class _Validate(keras.callbacks.Callback):
    """Gives `Checkpoint` an accuracy, without the cost of the held-out images' bound."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__()
        self.x, self.y = x, y
        self.outputs = tf.function(
            lambda images: self.model.answering(draws=0)(images)["probabilities"], autograph=False
        )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        guesses = self.model.modelled.in_batches(self.outputs, self.x).argmax(axis=1)
        logs["val_accuracy"] = float(np.mean(guesses == self.y))


@dataclasses.dataclass
class Runs:
    """`data` has each data set's path. Without one, only kept results can be given."""

    data: dict[str, Path | None]
    results: Path
    checkpoints: Path = ROOT / "runs"

    def get(self, kind: str, **settings: Any) -> dict[str, Any] | None:
        """The result of the method `kind` with these settings, or None if it cannot be run."""
        key = json.dumps({"kind": kind} | settings, sort_keys=True)
        lines = self.results.read_text().splitlines() if self.results.exists() else []
        for own, result in map(json.loads, lines):
            if own == json.loads(key):
                return dict(result)
        if not self.data.get(settings["data"]):
            return None
        keras.utils.clear_session()
        self._path = self.checkpoints / f"{hashlib.sha256(key.encode()).hexdigest()[:12]}.npz"
        result = getattr(self, kind)(**settings) | {"hardware": hardware()}
        with self.results.open("a") as file:
            print(json.dumps([json.loads(key), result]), file=file)
        return dict(result)

    def _fit(self, model: Any, *data: Any, **keywords: Any) -> dict[str, Any]:
        model.summarizes = False  # No score needs it.
        kept = fit(model, *data, checkpoint=self._path, steps=model.recipe.steps, **keywords)
        found: dict[str, Any] = {"kept_step": kept.best_step, "seconds": round(kept.seconds)}
        found |= {name: round(kept.history[name][-1], 1) for name in SHOWN if name in kept.history}
        if accuracies := kept.history.get("val_accuracy"):
            curve = [round(1 - accuracy, 4) for accuracy in accuracies]
            return found | {"validation_error": min(curve), "validation_curve": curve}
        return found

    def _problem(self, data: str, recipe: str, labels: int | None, seed: int) -> list[np.ndarray]:
        path, held = self.data[data], HELD_OUT[data]
        assert path
        found = make_problem(path, labels, seed, 1, held)[:4] if labels else read_all(path, held)
        return [*found[:2], *(each[: WATCHED if recipe == "paper" else None] for each in found[2:])]

    def plain(
        self, data: str, recipe: str, labels: int | None, seed: int, test: bool, **changes: Any
    ) -> dict[str, Any]:
        """A CNN with the encoder's shape, steps and optimizer, and a softmax on the labels."""
        x, y, x_held, y_held = self._problem(data, recipe, labels, seed)
        made = _recipe(recipe, changes)
        keras.utils.set_random_seed(seed)
        twin = plain_twin(dgdn.LabeledVAE(x.shape[1:], y.max() + 1, recipe=made), False)
        scale = keras.layers.Rescaling(1 / 255, -made.centre)
        model = keras.Sequential([keras.Input(x.shape[1:]), scale, twin])
        model.compile(make_optimizer(made), "sparse_categorical_crossentropy", metrics=["accuracy"])
        batches = tf.data.Dataset.from_tensor_slices((x[y >= 0], y[y >= 0])).shuffle(len(x))
        history = model.fit(
            batches.repeat().batch(made.batch_size),
            epochs=10,
            steps_per_epoch=made.steps // 10,
            validation_data=(x_held, y_held),
            callbacks=[keras.callbacks.EarlyStopping("val_accuracy", 0, 10, 0, "max", None, True)],
            shuffle=False,
            verbose=0,
        ).history
        found = {"validation_error": round(1 - max(history["val_accuracy"]), 4)}
        return found | ({"error": _error(model, *self._test(data))} if test else {})

    def _test(self, data: str) -> tuple[np.ndarray, ...]:
        path = self.data[data]
        assert path
        return read_all(path)[2:]

    def classify(
        self, data: str, recipe: str, labels: int | None, seed: int, test: bool, **changes: Any
    ) -> dict[str, Any]:
        """With so many labels, or all. Without `test`, the test set is not scored."""
        x, y, *validation = self._problem(data, recipe, labels, seed)
        head = changes.pop("head", "svm")
        model = dgdn.LabeledVAE(
            x.shape[1:], y.max() + 1, head=head, recipe=_recipe(recipe, changes), seed=seed
        )
        found = self._fit(model, x, y, before=[_Validate(*validation)])
        if test:
            x, y = self._test(data)
            _error(model, x[:250], y[:250])  # Traces it.
            started = time.process_time()
            found["error"] = _error(model, x, y)
            found["ms"] = round(1000 * (time.process_time() - started) / len(x), 3)
        return found

    def transduce(
        self, data: str, recipe: str, labels: list[int], seeds: list[int], **changes: Any
    ) -> dict[str, Any]:
        """One model of the images alone, and a transductive SVM for each choice of labels."""
        path, held = self.data[data], HELD_OUT[data]
        assert path
        x, (x_test, y_test) = read_all(path, held)[0], self._test(data)
        vae = dgdn.ImageVAE(x.shape[1:], recipe=_recipe(recipe, changes), seed=0)
        found = self._fit(vae, x)
        errors: dict[str, list[float]] = {}
        codes = vae.encode(x_test, draws=0)
        for count in labels:
            each = errors.setdefault(str(count), [])
            for seed in seeds:
                x, y, *_ = make_problem(path, count, seed, 1, held)
                others = np.random.default_rng(seed).choice(
                    np.flatnonzero(y < 0), TRANSDUCED, False
                )
                rows = np.append(np.flatnonzero(y >= 0), others)
                kernel, bias = fit_transductive(vae.encode(x[rows], draws=0), y[rows], y.max() + 1)
                each.append(float(np.mean((codes @ kernel + bias).argmax(axis=1) != y_test)))
        return found | {"errors": errors}

    def caption(
        self, data: str, recipe: str, size: int, way: str, **changes: Any
    ) -> dict[str, Any]:
        """`way` is "two-step", "joint", "half" of the captions, or those images "alone"."""
        folder = self.data[data]
        assert folder
        (x, y), (x_held, y_held), (x_test, references) = (
            flickr8k.read(folder, split, size) for split in ("train", "dev", "test")
        )
        if way in ("half", "alone"):
            x, y = flickr8k.with_fewer_captions((x, y), len(x) // 2, 0, way == "alone")
        model = dgdn.CaptioningVAE(
            x.shape[1:], two_step=way == "two-step", recipe=_recipe(recipe, changes, True), seed=0
        )
        found = self._fit(model, x, y, validation_data=(x_held[:300], y_held[:300]))
        scores = caption_scores.score(model.caption(x_test, draws=0), references)
        found["shuffled_cider"] = scores["shuffled"]["cider"]
        found["perplexity"] = model.perplexity(x_test, references, draws=0)
        return found | {name: scores[name] for name in ("bleu_1", "bleu_4", "cider")}
