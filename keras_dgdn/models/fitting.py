"""`compile`, `fit`, `evaluate` and `predict`: checks and batches in front of Keras's own."""

import contextlib
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Preprocessing, as_images
from keras_dgdn.data.images import UNLABELED, Images, ImageSet, Split
from keras_dgdn.training import datasets, length
from keras_dgdn.training.batches import ArrayBatches, Mixer, Targets, for_keras
from keras_dgdn.training.callbacks import Schedule, StopOnNaN
from keras_dgdn.training.labels import require_some
from keras_dgdn.training.optimizer import make_optimizer

# A dataset is checked, and its pixel scale fitted, on this many batches.
_PEEKED_BATCHES = 32
# Validation images are held in memory: of an image set's, at most this many pixel values.
_VALIDATION_VALUES = 2**26


class Fitting(keras.Model):
    """The training interface of every model here."""

    # How much of `minutes` a run that is being resumed has used.
    _seconds_spent = 0.0
    two_step = False

    def _check_labels(self, labels: Any, images: int) -> np.ndarray | None:
        """An array of each image's label or captions, or None if the model has no use for them."""
        return None

    def _labels_of(self, data: ImageSet, split: Split) -> np.ndarray | None:
        """A split's labels, as `_check_labels` gives them."""
        return None

    def _dataset_labels(self, labels: Any, images: int) -> np.ndarray | None:
        """For a batch of `_as_numbers`, a number for each image: -1 where it has no label."""
        return self._check_labels(labels, images)

    def _as_numbers(self, data: Any, learn: bool = False) -> Any:
        """A dataset whose labels are what the loss takes. With `learn`, it is the training set."""
        return data

    def _known(self, y: np.ndarray) -> np.ndarray:
        """Which training images have a label. Some must."""
        require_some(y)
        return y != UNLABELED

    def _spread(self, features: Images, y: Any, known: np.ndarray) -> tuple[Any, np.ndarray]:
        """The labels and `_known`, with those that a backbone's features add."""
        return y, known

    def _targets(self, y: np.ndarray) -> Targets:
        return lambda rows, step: y[rows]

    @property
    def _bound_alone(self) -> bool:
        return not (self.head or self.recipe.contrast_weight)

    def _usual_batch(self) -> int:
        return self.recipe.image_batch_size if self._bound_alone else self.recipe.batch_size

    def _usual_steps(self, known: int, per_step: int) -> int:
        """The length of a run that is given none, for so many labeled images."""
        return self.recipe.steps

    def _scope(self) -> Any:
        """Where this model's variables are made."""
        strategy = getattr(self, "_distribute_strategy", None)
        return strategy.scope() if strategy else contextlib.nullcontext()

    def _after_training(self, held_out: Any) -> None:
        """Called with the validation data, or None, when a run has ended well."""

    def _summarize(self, inputs: Any, y: np.ndarray | None) -> None:
        """Called before that with the training images, or some of a dataset's, and their labels."""

    def _unpack(self, data: ImageSet) -> tuple[Images, np.ndarray | None, Any]:
        """An image set's training images, their labels, and its validation data."""
        if not self.pixel_scale.fitted.numpy() and data.image_shape == self.image_shape:
            self.pixel_scale.set(data.preprocessing)
        mine, theirs = self.pixel_scale.get(), data.preprocessing
        if (mine.image_shape, mine.full_scale) != (theirs.image_shape, theirs.full_scale):
            raise InputError(
                f"Expected images of shape {mine.image_shape} and full scale {mine.full_scale}. "
                f"Found {theirs.image_shape} and {theirs.full_scale}. Read them with `like=model`."
            )
        y, held_out = self._labels_of(data, data.train), None
        if data.validation:
            rows = data.validation.labeled(
                max(200, _VALIDATION_VALUES // math.prod(mine.image_shape))
            )
            labels = self._labels_of(data, data.validation)
            held_out = data.validation.x[rows], None if labels is None else labels[rows]
        return data.train.x, y, held_out

    def _check_images(self, images: Any) -> np.ndarray:
        return for_keras(self.pixel_scale.get().check(images))

    def _inputs(self, images: Any, keep: bool = False) -> np.ndarray:
        """What the network starts from: checked pixels, or a backbone's features of them."""
        if not self.backbone:
            return self._check_images(images)
        if getattr(images, "shape", ())[1:] == (self.backbone.size,):
            return images
        cache, images = self._feature_cache(), self._check_images(images)
        return cache.keep(images)[:] if keep else cache.read(images)

    def _check_training_images(self, images: Any) -> np.ndarray:
        """Check images. The first that a model trains on also set its pixel scale."""
        array = as_images(images, self.image_shape)
        if not self.pixel_scale.fitted.numpy():
            self.pixel_scale.set(Preprocessing.fit(array))
        return self.pixel_scale.get().check(array)

    def _check_dataset(self, data: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The inputs and labels of the batches that were checked."""
        batches = datasets.peek(data, _PEEKED_BATCHES)
        images = [as_images(x, self.image_shape) for x, _ in batches]
        labels = [self._dataset_labels(y, len(x)) for x, y in batches]
        if known := [y for y in labels if y is not None]:
            if len(known) < _PEEKED_BATCHES:  # That was the whole dataset.
                require_some(np.concatenate(known))
            if (without := sum((y == UNLABELED).all() for y in known)) > len(known) / 2:
                warnings.warn(
                    f"{without} of the {len(known)} batches that were looked at have no label, so "
                    "most steps will learn nothing about the classes. Join a labeled and an "
                    "unlabeled dataset with keras_dgdn.mix_datasets.",
                    stacklevel=3,
                )
        inputs = self._inputs(self._check_training_images(np.concatenate(images)))
        if self.backbone and not self.feature_scale.fitted.numpy():
            self._fit_feature_scale(inputs)
        return inputs, np.concatenate(known) if known else None

    def _check_held_out(self, data: Any, keep: bool = False) -> Any:
        if data is None or datasets.is_dataset(data):
            return None if data is None else self._as_numbers(data)
        x, y = (*data, None)[:2] if isinstance(data, tuple | list) else (data, None)
        x = self._inputs(x, keep)
        y = self._check_labels(y, len(x))
        return (x,) if y is None else (x, self._targets(y)(np.arange(len(x)), 0))

    def _training_arrays(
        self, x: Any, y: np.ndarray | None, show: bool
    ) -> tuple[Any, np.ndarray | None, np.ndarray]:
        """The inputs and labels to draw batches from, and which have a label."""
        known = np.zeros(len(x), bool) if y is None else self._known(y)
        if y is not None and self.two_step and not known.all():  # The rest have done their part.
            x = x.subset(known) if isinstance(x, Images) else x[known]
            y, known = y[known], known[known]
        some = slice(None, None, max(1, len(x) // 1000))
        if isinstance(x, Images):  # They stay on disk.
            self._check_training_images(x[some])
        else:
            x = self._check_training_images(x)
        if self.backbone:
            x = self._feature_cache().keep(x, _track if show else None)
            if not self.feature_scale.fitted.numpy():
                self._fit_feature_scale(x[some])
            y, known = self._spread(x, y, known)
        return x, y, known

    def compile(self, optimizer: Any = None, loss: Any = None, **kwargs: Any) -> None:
        """Prepare for training, with the recipe's optimizer unless one is given.

        The loss is the recipe's objective. `metrics` see the labeled images only. The other
        arguments are those of `keras.Model.compile`.
        """
        if loss is not None:
            raise InputError(f"Expected no `loss`: the recipe sets the objective. Found: {loss!r}.")
        metrics = [
            *(kwargs.pop("metrics", None) or ()),
            *(kwargs.pop("weighted_metrics", None) or ()),
        ]
        metrics = [metric for metric in metrics if metric != "accuracy"]  # It is always shown.
        optimizer = make_optimizer(self.recipe) if optimizer is None else optimizer
        super().compile(optimizer, weighted_metrics=metrics or None, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        if getattr(self.head, "size", True):  # A caption head has no weights before `fit`.
            self.optimizer.build(self.trainable_variables)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: Any = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        *,
        steps: int | None = None,
        minutes: float | None = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Train. Arguments that are not listed here work as in `keras.Model.fit`.

        Args:
            x: Raw pixels, (n, height, width, channels); what `read_images` returned; or batches of
                (images, labels) as a `tf.data.Dataset` or a `PyDataset`, taken as they come.
            y: Class numbers, with -1 where there is no label.
            batch_size: Labeled and unlabeled images together. By default, the recipe's.
            epochs: Passes over the larger of the labeled and the unlabeled group.
            steps: The length in steps instead. With no length given, the recipe's steps. Such a
                run is shown as ten epochs.
            minutes: The length as a time instead. The schedule stretches to fit it.

        Raises:
            FloatingPointError: If the loss turns NaN.
        """
        length.check_request(
            epochs=epochs,
            steps=steps,
            minutes=minutes,
            batch_size=batch_size,
            steps_per_epoch=steps_per_epoch,
        )
        if any(kwargs.get(name) is not None for name in ("class_weight", "sample_weight")):
            raise InputError(
                "Expected no `class_weight` or `sample_weight`: the objective has none."
            )
        if not self.compiled:
            self.compile()
        batch_size = batch_size or self._usual_batch()
        if isinstance(x, ImageSet):
            if y is not None or validation_split:
                raise InputError("Expected neither `y` nor `validation_split` with an image set.")
            x, y, held_out = self._unpack(x)
            validation_data = held_out if validation_data is None else validation_data
        if datasets.is_dataset(x):
            if y is not None or validation_split:
                raise InputError("Expected neither `y` nor `validation_split` with a dataset.")
            x, steps = self._as_numbers(x, learn=True), steps or self.recipe.steps
            trained_on = self._check_dataset(x)
            if epochs is None and datasets.is_tf_dataset(x):
                x = x.repeat()
            run = length.plan(epochs, steps, minutes, steps_per_epoch or datasets.count_batches(x))
            if steps_per_epoch or datasets.count_batches(x) is None:
                steps_per_epoch = run.steps_per_epoch
        else:
            if not isinstance(x, Images):
                x = as_images(x, self.image_shape)
            y = self._check_labels(y, len(x))
            if validation_split and validation_data is None:
                x, y, validation_data = split_off(x, y, validation_split)
            x, y, labeled = self._training_arrays(x, y, show=verbose in (1, "auto"))
            trained_on, seed = (x, y), self.seed if shuffle else None
            mixer = Mixer(labeled, batch_size, self.recipe.labeled_share, seed)
            steps = steps or self._usual_steps(int(labeled.sum()), mixer.labeled_per_step)
            epoch = steps_per_epoch or (epochs and mixer.steps_per_pass)
            run = length.plan(epochs, steps, minutes, epoch)
            steps_per_epoch, shuffle = run.steps_per_epoch, False
            # A later call to `fit` goes on through the data rather than starting again.
            first = initial_epoch * steps_per_epoch or int(self.optimizer.iterations.numpy())
            span = range(first, first + run.epochs * steps_per_epoch)
            x = ArrayBatches(x, None if y is None else self._targets(y), mixer, span).for_backend()
        if keras.backend.backend() == "tensorflow" and not self.optimizer.built:
            # TensorFlow traces a step twice if variables are made in it, which takes seconds.
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_variables)
        held_out = self._check_held_out(validation_data, keep=True)
        schedule = Schedule(run, self._seconds_spent)
        try:
            history = super().fit(
                x,
                epochs=run.epochs,
                verbose=verbose,
                callbacks=[schedule, StopOnNaN(), *(callbacks or ())],
                validation_data=held_out,
                shuffle=shuffle and not datasets.is_tf_dataset(x),
                initial_epoch=initial_epoch,
                steps_per_epoch=steps_per_epoch,
                **({"validation_batch_size": batch_size} | kwargs),
            )
        finally:
            schedule.restore()
        self._summarize(*trained_on)
        self._after_training(held_out)
        return history

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`: the loss, each of its terms, and the labels' accuracy."""
        if kwargs.get("_use_cached_eval_dataset"):  # From `fit`, which has checked the data.
            return super().evaluate(x, y, *args, **kwargs)
        if datasets.is_dataset(x):
            x = self._as_numbers(x)
        else:
            x, y = (*self._check_held_out((x, y)), None)[:2]
        return super().evaluate(x, y, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        """As `keras.Model.predict`, after a check of the images' shape and scale."""
        if datasets.is_dataset(x):
            self._check_images(datasets.peek(x, 1)[0][0])
        else:
            x = self._inputs(x)
        return super().predict(x, *args, **kwargs)


def _track(items: Iterable[Any], description: str, total: int) -> Iterator[Any]:
    """Yield `items` under Keras's progress bar."""
    print(description)
    bar = keras.utils.Progbar(total, unit_name="batch")
    for item in items:
        yield item
        bar.add(1)


def split_off(x: np.ndarray, y: np.ndarray | None, share: float) -> tuple[Any, Any, Any]:
    """Keras's `validation_split`: the last rows are held out."""
    kept = int(len(x) * (1 - share))
    if not 0 < kept < len(x):
        raise InputError(
            f"Expected a `validation_split` that splits {len(x)} images. Found: {share}."
        )
    if y is None:
        return x[:kept], None, x[kept:]
    return x[:kept], y[:kept], (x[kept:], y[kept:])
