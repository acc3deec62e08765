"""The Keras side of every model here: `compile`, `fit`, `evaluate`, `predict` and saving."""

import contextlib
import os
import random
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.storage import replacing
from keras_dgdn import migrating
from keras_dgdn.checks import check_lengths, check_shape, check_whole
from keras_dgdn.data.images import Grouping, ImageSet, Track, untracked
from keras_dgdn.features import keys
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.layers import noise
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.feeding import Feed, Feeder, keras_bar, validation_units
from keras_dgdn.models.modelled import Modelled
from keras_dgdn.models.pixel_scale import PixelScale
from keras_dgdn.models.targets import Targets
from keras_dgdn.trained_model import Answerer, Exportable
from keras_dgdn.training import datasets, length
from keras_dgdn.training.callbacks import Schedule, StopOnNaN
from keras_dgdn.training.checkpoints import Checkpoint
from keras_dgdn.training.optimizer import make_optimizer
from keras_dgdn.training.recipes import Recipe
from keras_dgdn.training.terms import Ledger

if TYPE_CHECKING:
    import onnx

# From a batch of pixels, or of a backbone's features, to a model's outputs, under
# the names that an export gives them.
Answer = Callable[[Tensor], dict[str, Tensor]]


def _is_given(argument: Any) -> bool:
    return bool(argument) if isinstance(argument, int | float | list) else argument is not None


def _grouping_of(x: Any) -> Grouping | None:
    return x.train.files.grouping() if isinstance(x, ImageSet) else None


class ImageModel(keras.Model):
    """The base of the DGDNs and of the lecture's dense models.

    Attributes:
        modelled: Turns images into what the network reads: pixels, or a backbone's features.
        targets: Checks and lays out what the model learns beside them: labels, captions or nothing.
        method: How the model was last trained: `"encoder"`, `"gibbs"` or `"mcem"`.
    """

    recipe: Recipe
    method = "encoder"
    _calls, _in_own_step = 0, False

    def __init__(
        self,
        image_shape: Sequence[int],
        seed: int | None,
        targets: Targets | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.image_shape = check_shape(image_shape)
        # From Python's generator, so that `keras.utils.set_random_seed` fixes it too.
        self.seed = random.randrange(2**30) if seed is None else check_whole(seed, "seed", 0)
        self.pixel_scale = PixelScale(self.image_shape, self._forget_traces, name="pixel_scale")
        self.modelled = Modelled(self.pixel_scale)
        self.targets: Any = targets or Targets()

    @property
    def backbone(self) -> Backbone | None:
        """The frozen network in front of the model, if it has one."""
        return self.modelled.backbone

    @property
    def usual_batch_size(self) -> int:
        """The images in a step of a `fit` that is given no `batch_size`."""
        return self.recipe.image_batch_size if self._bound_alone else self.recipe.batch_size

    @property
    def _bound_alone(self) -> bool:
        return not (self.head or self.recipe.contrast_weight)

    @property
    def _feeder(self) -> Feeder:
        return Feeder(self.modelled, self.targets, self.recipe)

    def _forget_traces(self) -> None:
        self.train_function = self.test_function = self.predict_function = None

    def _seed(self, part: int) -> Any:
        return noise.derive(self.seed, part)

    def _random(self, seed: int | None) -> np.random.Generator:
        """For one call's draws. Without a seed each call differs, as the model's seed decides."""
        self._calls += 1
        entropy = (self.seed, self._calls) if seed is None else check_whole(seed, "seed", 0)
        return np.random.default_rng(entropy)

    def _scope(self) -> Any:
        """Where this model's variables are made."""
        strategy = getattr(self, "_distribute_strategy", None)
        return strategy.scope() if strategy else contextlib.nullcontext()

    def build(self, input_shape: Any) -> None:
        """No weight waits for an input."""

    @property
    def metrics(self) -> list[Any]:
        """A `Ledger` hides the terms of the loss from any model that has this one as a layer."""
        ledgers = (each for each in self._layers if isinstance(each, Ledger))
        return [*super().metrics, *(mean for each in ledgers for mean in each.means.values())]

    def train_step(self, *args: Any) -> Any:
        """As in Keras. Outside this step, the model is a plain layer, even in training."""
        self._in_own_step = True
        try:
            return super().train_step(*args)
        finally:
            self._in_own_step = False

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

    def prepare(self, x: Any, y: Any = None, track: Track = untracked) -> None:
        """Do now what `fit` does first: set the scales, learn the words and compute the features.

        Afterwards the model has all its weights, so that a checkpoint can be restored into it.
        """
        grouping, (x, y, _) = _grouping_of(x), self._feeder.unpack(x, y)
        if y is not None:
            self.targets.learn(y)
        self.modelled.training_inputs(x, track, grouping, y)

    def pretrain(self, train: Callable[["ImageModel"], object]) -> None:
        """Call `train` on any model of the images alone that must be trained before this one."""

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
        method: str = "encoder",
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Train. Arguments that are not listed here work as in `keras.Model.fit`.

        A captioner with `two_step` trains twice. Each step takes the `steps` or `epochs`, or half
        of the `minutes`, and callbacks see only the second.

        Args:
            x: Raw pixels, (n, height, width, channels); what `read_images` returned; or batches of
                (images, targets) or (images, labels, weights) as a `tf.data.Dataset` or a
                `PyDataset`, taken as they come.
            y: Class numbers, with -1 for no label; one-hot rows, with only zeros for none;
                or a list of captions for each image. In a dataset's batch, "" stands for none.
            batch_size: Labeled and unlabeled images together. By default, the recipe's.
            epochs: Passes over the larger of the labeled and the unlabeled group.
            steps: The length in steps instead. With no length given, the recipe's steps. Such a
                run is shown as ten epochs. A model in closed form then takes no step at all.
            minutes: The length as a time instead. The schedule stretches to fit it.
            method: `"gibbs"` or `"mcem"` trains a `paper` decoder and its SVM without the encoder,
                as in section 5.1. It takes only `x`, `y`, `verbose`, and `epochs` or `minutes`.
            **kwargs: For a classifier, these include `class_weight`, a
                dict by class number or name, and `sample_weight`. Either replaces the recipe's
                own weights for rare classes.

        Raises:
            FloatingPointError: If the loss turns NaN.
        """
        given: dict[str, Any] = {"epochs": epochs, "steps": steps, "minutes": minutes}
        given["steps_per_epoch"] = steps_per_epoch
        check_lengths(**given, batch_size=batch_size)
        if method != "encoder":
            others = batch_size, callbacks, validation_split, validation_data, steps, initial_epoch
            if kwargs or steps_per_epoch or any(map(_is_given, others)):
                raise InputError(
                    "Expected only `x`, `y`, `verbose`, and `epochs` or `minutes` with "
                    f"method={method!r}, which goes through all the images in each epoch."
                )
            return self._train_without_encoder(method, x, y, epochs, minutes, verbose)
        weights = [kwargs.pop(name, None) for name in ("class_weight", "sample_weight")]
        feeder, callbacks = self._feeder, list(callbacks or ())
        grouping, stepping = _grouping_of(x), bool(self.recipe.steps or any(given.values()))
        units = validation_units(x) if validation_data is None else None
        x, y, held_out = feeder.unpack(x, y, validation_split * (validation_data is None))
        split_off = len(held_out[0]) if validation_split and isinstance(held_out, tuple) else 0
        weighting = feeder.check_weights(x, split_off, *weights)

        def first_step(first: ImageModel) -> None:
            given["minutes"] = minutes and minutes / 2
            if y is not None:
                self.targets.learn(y)  # Bad captions are refused before any time is spent.
            images = self.targets.for_dataset(x, learn=True) if datasets.is_dataset(x) else x
            first.fit(images, batch_size=batch_size, verbose=verbose, **given)

        self.pretrain(first_step)
        if not self.compiled:
            self.compile()
        asked = length.AskedLength(batch_size or self.usual_batch_size, initial_epoch, **given)
        if datasets.is_dataset(x):
            feed = feeder.from_dataset(x, asked, weighting)
        else:
            done = int(self.optimizer.iterations.numpy())
            track = keras_bar if verbose in (1, "auto") else untracked
            feed = feeder.from_arrays(
                x, y, asked, self.seed if shuffle else None, done, track, weighting, grouping
            )
            self._note_images(x, y, grouping)
        self.method, feed = method, feed._replace(validation_units=units)
        self._before_training(feed, stepping)
        held_out = feeder.held_out(held_out if validation_data is None else validation_data, True)
        if not self.optimizer.built and (keras.backend.backend() == "tensorflow" or not stepping):
            # TensorFlow traces a step twice if variables are made in it, which takes seconds.
            # A model that is saved must have them too.
            with self.distribute_strategy.scope() if stepping else self._scope():
                self.optimizer.build(self.trainable_variables)
        if not stepping:
            return self._without_steps(feed, held_out, callbacks)
        spent = sum(each.seconds for each in callbacks if isinstance(each, Checkpoint))
        schedule = Schedule(feed.length, spent)
        try:
            history = super().fit(
                feed.batches,
                epochs=feed.length.epochs,
                verbose=verbose,
                callbacks=[schedule, StopOnNaN(), *self._own_callbacks(feed), *callbacks],
                validation_data=feeder.packed(held_out),
                shuffle=shuffle and isinstance(x, keras.utils.PyDataset),
                initial_epoch=initial_epoch,
                steps_per_epoch=feed.steps_per_epoch,
                **({"validation_batch_size": asked.batch_size} | kwargs),
            )
        finally:
            schedule.restore()
        self.after_training(feed, held_out)
        return history

    def _train_without_encoder(self, method: str, *data: Any) -> keras.callbacks.History:
        raise InputError(f"Expected method='encoder' for this kind of model. Found: {method!r}.")

    def _note_images(self, x: Any, y: Any, grouping: Grouping | None) -> None:
        """Called with the raw pixels and the targets of a `fit` that is not on a dataset."""

    def _before_training(self, feed: Feed, stepping: bool) -> None:
        """Called with the training data before the first step, and with whether steps follow."""

    def _own_callbacks(self, feed: Feed) -> list[keras.callbacks.Callback]:
        """Those that this kind of model needs, which run before the caller's."""
        return []

    def _without_steps(self, feed: Feed, held_out: Any, callbacks: Any) -> keras.callbacks.History:
        """End the `fit` of a model that needs no gradient steps."""
        raise NotImplementedError

    def after_training(self, feed: Feed, held_out: Any) -> None:
        """Called with the training data and any validation data, when a run has ended well."""

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`: the loss, each of its terms, and the labels' accuracy."""
        if kwargs.get("_use_cached_eval_dataset"):  # From `fit`, which has checked the data.
            return super().evaluate(x, y, *args, **kwargs)
        if datasets.is_dataset(x):
            x = self.targets.for_dataset(x)
        else:
            x, y = (*self._feeder.packed(self._feeder.held_out((x, y))), None)[:2]
        return super().evaluate(x, y, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        """As `keras.Model.predict`, after a check of the images' shape and scale."""
        if datasets.is_dataset(x):
            self.modelled.check(datasets.peek(x, 1)[0][0])
        else:
            x = self.modelled.packed(self.modelled.inputs(x))
        return super().predict(x, *args, **kwargs)

    def metadata(self) -> Metadata:
        """What an export says about itself: how to read images, and the classes or the words."""
        return Metadata(self.pixel_scale.get())

    def for_export(self) -> Exportable:
        """Give the model in the form that is exported: in float32 and on one device."""
        return self

    @property
    def is_traced(self) -> bool:
        """Whether `graph` needs TensorFlow."""
        return True

    def answerer(self, **settings: Any) -> Answerer:
        """Give the function of `answering`, for arrays."""
        answer, ops = self.answering(**settings), keras.ops
        return lambda x: keras.tree.map_structure(
            ops.convert_to_numpy, answer(ops.convert_to_tensor(x))
        )

    def graph(self, **settings: Any) -> "onnx.ModelProto":
        """Trace the function of `answering`, and convert it to a graph."""
        from keras_dgdn.tracing import convert

        if not self.backbone:
            return convert.convert(self.answering(**settings), self.pixel_scale.get())
        features = {keys.FEATURES: ((None, self.backbone.size), "float32")}
        return convert.trace(self.answering(**settings), features)

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """Write a `.keras` file, with class names and preprocessing. The write is atomic."""
        if not os.fspath(filepath).endswith(".keras"):
            raise InputError(f"Expected a file name that ends in .keras. Found: {filepath}.")
        if not overwrite and os.path.exists(filepath):
            raise FileExistsError(f"{filepath} exists, and overwrite=False.")
        with replacing(filepath) as draft:
            super().save(draft, **kwargs)

    def _export(self, filepath: Any, format: str, **settings: Any) -> None:
        if format != "onnx":
            raise InputError(f"Expected format='onnx'. Found: {format!r}.")
        from keras_dgdn.graphs.export import export_onnx

        export_onnx(self.for_export(), filepath, **settings)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": migrating.MODEL_VERSION,
            "name": self.name,
            "trainable": self.trainable,
            "image_shape": self.image_shape,
            "seed": self.seed,
        }

    @classmethod
    def _keywords(cls, config: dict[str, Any], custom_objects: Any) -> dict[str, Any]:
        """Give the constructor's arguments for a config in today's form."""
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        return cls(**cls._keywords(migrating.model_config(config), custom_objects))
