"""From what a caller passes to `fit` to the batches that Keras trains on."""

import dataclasses
import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import as_images
from keras_dgdn.data.images import UNLABELED, Grouping, Images, ImageSet, Split, Track, sample
from keras_dgdn.learning.weights import Given
from keras_dgdn.models.modelled import Modelled
from keras_dgdn.models.targets import Targets
from keras_dgdn.training import datasets, length, sizing
from keras_dgdn.training.batches import ArrayBatches, Mixer
from keras_dgdn.training.labels import require_some
from keras_dgdn.training.recipes import Recipe

# A dataset is checked, and its pixel scale fitted, on this many batches.
_PEEKED_BATCHES = 32
# A model without gradient steps is solved on this many batches of a dataset that has no end.
_ENDLESS = 200
# Validation images are held in memory: of an image set's, at most this many pixel values.
_VALIDATION_VALUES = 2**26


class Feed(NamedTuple):
    """A run's batches and length, and the inputs and targets that it is known to train on.

    With `given_labels`, `y` has the caller's labels and no others, and the batches are drawn from
    that very array.
    It is `balanced` if the recipe, and not the caller, says how much each class counts.
    """

    batches: Any
    length: length.Length
    steps_per_epoch: int | None
    inputs: Any
    y: np.ndarray | None
    weights: np.ndarray | None = None
    grouping: Grouping | None = None
    given_labels: bool = False
    balanced: bool = True
    validation_units: np.ndarray | None = None


def _validating(split: Split) -> np.ndarray:
    """The rows of a validation split that `fit` looks at."""
    most = max(200, _VALIDATION_VALUES // math.prod(split.x.shape[1:]))
    return rows if len(rows := split.labeled(most)) else sample(np.arange(len(split.y)), most)


def validation_units(data: object) -> np.ndarray | None:
    """Give the group of each validation image that `fit` looks at, if `data` is an image set."""
    split = data.validation if isinstance(data, ImageSet) else None
    return split.files.subset(_validating(split)).grouping().units if split else None


@dataclasses.dataclass(frozen=True)
class Feeder:
    """Checks and batches data for a model with these parts."""

    modelled: Modelled
    targets: Targets
    recipe: Recipe

    def unpack(self, x: Any, y: Any, validation_split: float = 0.0) -> tuple[Any, Any, Any]:
        """The training images or dataset, the checked targets, and any held-out data in `x`."""
        if isinstance(x, ImageSet) or datasets.is_dataset(x):
            if y is not None or validation_split:
                kind = "an image set" if isinstance(x, ImageSet) else "a dataset"
                raise InputError(f"Expected neither `y` nor `validation_split` with {kind}.")
            return self._unpack_set(x) if isinstance(x, ImageSet) else (x, None, None)
        if not isinstance(x, Images):
            x = as_images(x, self.modelled.image_shape)
        y = self.targets.check(y, len(x))
        return _split_off(x, y, validation_split) if validation_split else (x, y, None)

    def _unpack_set(self, data: ImageSet) -> tuple[Images, np.ndarray | None, Any]:
        self.modelled.adopt(data)
        y, held_out = self.targets.of_split(data, data.train), None
        if data.validation:
            rows = _validating(data.validation)
            known = self.targets.of_split(data, data.validation)
            held_out = data.validation.x[rows], None if known is None else known[rows]
        return data.train.x, y, held_out

    def check_weights(self, x: Any, split_off: int, by_class: Any, by_image: Any) -> Given | None:
        """The weights for unpacked images, from whose end `split_off` more were held out."""
        if not datasets.is_dataset(x):
            return self.targets.check_weights(by_class, by_image, len(x) + split_off)
        if by_image is not None:
            raise InputError(
                "Expected no `sample_weight` with a dataset. Give it batches of (images, labels, "
                "weights) instead."
            )
        return self.targets.check_weights(by_class, None, 0)

    def held_out(self, data: Any, keep: bool = False) -> Any:
        """Give validation data as a dataset that Keras takes, or as inputs and any targets."""
        if data is None or datasets.is_dataset(data):
            return None if data is None else self.targets.for_dataset(data)
        x, y = (*data, None)[:2] if isinstance(data, tuple | list) else (data, None)
        x = self.modelled.inputs(x, keep)
        y = self.targets.check(y, len(x))
        return (x,) if y is None else (x, self.targets.rows(y)(np.arange(len(x)), 0))

    def packed(self, held_out: Any) -> Any:
        """Put what `held_out` gave in the form that Keras takes."""
        if isinstance(held_out, tuple):
            return self.modelled.packed(held_out[0]), *held_out[1:]
        return held_out

    def _peek(self, data: Any, most: int) -> list[Any]:
        batches = datasets.peek(data, _PEEKED_BATCHES)
        count = min(most, self.modelled.peeked_values // max(1, np.size(batches[0][0])))
        return datasets.peek(data, count) if count > _PEEKED_BATCHES else batches

    def from_dataset(self, data: Any, asked: length.AskedLength, given: Given | None) -> Feed:
        """A dataset's own batches, of which the first few are checked."""
        data = self.targets.for_dataset(data, learn=True)
        count = None if asked.steps_per_epoch else datasets.count_batches(data)
        batches = self._peek(data, count or asked.plan(self.recipe.steps or _ENDLESS, None).steps)
        images = np.concatenate([as_images(b.x, self.modelled.image_shape) for b in batches])
        each = [self.targets.of_batch(b.y, len(b.x)) for b in batches]
        if known := [y for y in each if y is not None]:
            _check_some_are_labeled(known[:_PEEKED_BATCHES])
        y, by_class = np.concatenate(known) if known else None, {}
        if given:
            by_class, factors = dict(enumerate(given.classes)), np.append(given.classes, 1)
            data = datasets.with_weights(data, lambda y: factors[self.targets.check(y, len(y))])
        if given or batches[0].weights is not None:
            own = batches[0].weights is not None
            by_image = np.concatenate([b.weights for b in batches]) if own else None
            given = self.targets.check_weights(by_class, by_image, len(images))
        inputs = self.modelled.training_inputs(images, y=y)
        if asked.epochs is None and datasets.is_tf_dataset(data):
            data = data.repeat()
            count = None
        run, labeled = asked.plan(self.recipe.steps, count), y is not None and (y >= 0).any()
        weights = self.targets.weights(y, self.recipe, given) if labeled else None
        steps = None if count else run.steps_per_epoch
        return Feed(data, run, steps, inputs, y, weights, balanced=not given)

    def from_arrays(
        self,
        x: Any,
        y: Any,
        asked: length.AskedLength,
        seed: int | None,
        done: int,
        track: Track,
        given: Given | None,
        grouping: Grouping | None,
    ) -> Feed:
        """Batches that mix labeled and unlabeled images, after the `done` steps of earlier fits."""
        known: Any = np.zeros(len(x), bool) if y is None else self.targets.learn(y)
        if self.targets.head_alone and not known.all():
            x = x.subset(known) if isinstance(x, Images) else x[known]
            y, known = y[known], known[known]
        x = self.modelled.training_inputs(x, track, grouping, y)
        wider: Any = None
        if y is not None:
            wider = self.targets.widen(self.modelled, x, y, self.recipe, grouping)
        spread = wider is not y
        usual = self.targets.usual_steps(self.recipe, known, asked.batch_size, spread)
        if spread:
            y, known = wider, self.targets.learn(wider)
        weights = self.targets.weights(y, self.recipe, given)
        mixer = Mixer(known, asked.batch_size, self.recipe.labeled_share, seed, weights)
        if spread and not self.modelled.backbone:
            usual = sizing.after_spreading(len(y), asked.batch_size, usual)
        run = asked.plan(usual, asked.epochs and mixer.steps_per_pass)
        # A later call to `fit` goes on through the data rather than starting again.
        first = asked.initial_epoch * run.steps_per_epoch or done
        span = range(first, first + run.epochs * run.steps_per_epoch)
        rows = None if y is None else self.targets.rows(y)
        batches = ArrayBatches(x, rows, mixer, span, self.modelled.packed)
        feed = Feed(batches.for_backend(), run, run.steps_per_epoch, x, y, weights, grouping)
        return feed._replace(given_labels=not spread, balanced=not given)


def _check_some_are_labeled(batches: list[np.ndarray]) -> None:
    if len(batches) < _PEEKED_BATCHES:  # That was the whole dataset.
        require_some(np.concatenate(batches))
    if (without := sum((y == UNLABELED).all() for y in batches)) > len(batches) / 2:
        warnings.warn(
            f"{without} of the {len(batches)} batches that were looked at have no label, so "
            "most steps will learn nothing about the classes. Join a labeled and an "
            "unlabeled dataset with keras_dgdn.mix_datasets.",
            stacklevel=4,
        )


def _split_off(x: Any, y: np.ndarray | None, share: float) -> tuple[Any, Any, Any]:
    """Keras's `validation_split`: the last rows are held out."""
    kept = int(len(x) * (1 - share))
    if not 0 < kept < len(x):
        raise InputError(
            f"Expected a `validation_split` that splits {len(x)} images. Found: {share}."
        )
    if y is None:
        return x[:kept], None, x[kept:]
    return x[:kept], y[:kept], (x[kept:], y[kept:])


def keras_bar(items: Iterable[Any], description: str, total: int) -> Iterator[Any]:
    """Yield `items` under Keras's progress bar."""
    print(description)
    bar = keras.utils.Progbar(total, unit_name="batch")
    for item in items:
        yield item
        bar.add(1)
