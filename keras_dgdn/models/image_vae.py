"""The model of images alone: section 2."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.rule import Rule
from keras_dgdn import migrating
from keras_dgdn.checks import check_whole
from keras_dgdn.data import known
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import UNLABELED, Grouping, sample
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.generative.inpainting import Filler
from keras_dgdn.generative.mixture import CodeMixture
from keras_dgdn.generative.novelty import NoveltyScale
from keras_dgdn.judging.decider import Decider
from keras_dgdn.layers import replicas
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning.closed_form import Assets
from keras_dgdn.models import architectures, averaging, chain_codes, precision, summary
from keras_dgdn.models.decoder import Decoder
from keras_dgdn.models.encoder import Encoder
from keras_dgdn.models.features import Features
from keras_dgdn.models.feeding import Feed
from keras_dgdn.models.generating import Painter
from keras_dgdn.models.generative_model import GenerativeModel
from keras_dgdn.models.image_model import Answer
from keras_dgdn.models.part import with_every_gradient
from keras_dgdn.models.solved import Patches, SolvedParts
from keras_dgdn.solved.model import SolvedModel
from keras_dgdn.trained_model import Exportable
from keras_dgdn.training import datasets
from keras_dgdn.training.augmentation import check_augment
from keras_dgdn.training.objective import Objective
from keras_dgdn.training.recipes import Recipe, get_recipe, require_patches
from keras_dgdn.training.teacher import Teacher


def _load_if_stored(layer: keras.layers.Layer, store: Any) -> None:
    """A run in closed form stores no weights for the DGDN, which it did not train."""
    if len(store.keys()):
        type(layer).load_own_variables(layer, store)


@keras.saving.register_keras_serializable(package="keras_dgdn")
class ImageVAE(GenerativeModel):
    """A variational autoencoder whose decoder is a DGDN. It trains on images alone: `fit(x)`.

    Images go in and come out on the scale of the training pixels. `predict` gives the codes.

    Args:
        image_shape: (height, width, channels).
        recipe: `"default"`, `"paper"`, `"vae-d"` for the paper's deterministic comparison, or a
            `Recipe`.
        architecture: The encoder's stages as filters@size/pool, such as `"30@8/3, 80@6"`. The
            decoder mirrors them. By default the recipe chooses from the image's shape.
        augment: `"upright"`, `"photo"`, `"overhead"`, `"none"`, or a Keras layer that distorts
            raw pixels. A model with the bound alone has none unless it is given one.
        backbone: A frozen network to put in front, whose feature map is modelled in place of the
            pixels: a name such as `"hf://facebook/dinov2-small"`, a folder with such a model, or
            a Keras model that takes raw pixels, or its `.keras` file.
        seed: Fixes the initial weights, the order of the images and every draw.

    >>> vae = ImageVAE((12, 12, 1))
    >>> images = np.zeros((3, 12, 12, 1), "uint8")
    >>> vae.encode(images).shape, vae.reconstruct(images).shape, vae.sample(2).shape
    ((3, 64), (3, 12, 12, 1), (2, 12, 12, 1))
    """

    # Whether `fit` ends by learning what novelty, inpainting and samples of a class need.
    summarizes = True
    # Whether that includes the slow tuning for `inpaint`, which each of its calls does otherwise.
    tunes_inpainting = True
    # The class of good images: the one that all the training images had, if a run found one, or
    # the one that a classifier's density was fitted to.
    normal_class: str | None = None

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        recipe: str | Recipe | None = None,
        architecture: str | None = None,
        augment: str | keras.layers.Layer | None = None,
        backbone: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(image_shape, seed, **kwargs)
        captions, asked = self.targets.are_captions, augment or getattr(recipe, "augment", None)
        default = self.targets.default_recipe(
            self.image_shape, backbone is not None, asked == "none"
        )
        self.recipe = get_recipe(recipe, default)
        if backbone is not None:
            if self.recipe.patches and captions:
                raise InputError("Expected no `patches` in a captioner's recipe. Found: True.")
            if not captions and type(backbone) is not Backbone:  # A stored model brings its own.
                require_patches(self.recipe)
            kind = Patches if self.recipe.patches else Features
            self.modelled = kind(self.pixel_scale, backbone, self.recipe)
        shape = self.modelled.shape
        self.architecture = architecture or self.modelled.network(
            functools.partial(self.targets.network, self.recipe)
        )
        stages = architectures.parse(self.architecture, shape)
        if kwargs.get("dtype") is None and (mixed := precision.default_policy(stages)):
            self.dtype_policy = keras.dtype_policies.get(mixed)
        policy = self.dtype_policy
        self.feature_scale, self.density = self.modelled.feature_scale, self.modelled.density
        shared = {"modelled": self.modelled, "dtype": policy}
        self.encoder = Encoder(stages, self.recipe, self._seed(0), name="encoder", **shared)
        self.decoder = Decoder(stages, self.recipe, self._seed(1), name="decoder", **shared)
        self.head = self._make_head()
        classes = getattr(self.head, "classes", 1)
        self.mixture = CodeMixture(self.decoder.code_size, classes, name="mixture")
        self.novelty_scale = NoveltyScale(name="novelty_scale")
        self.decider = Decider(self.targets.are_tags, self.novelty_scale.threshold.assign)
        self.filler: Any = None if self.backbone else Filler(shape, name="filler")
        parts = self.encoder, self.decoder, self.mixture
        self.seen = summary.Summary(self.modelled, *parts, self.novelty_scale)
        self.solved = None
        if isinstance(self.modelled, Patches):
            self.solved = SolvedParts(self.modelled, self.novelty_scale, self.head)
            self.encoder.in_closed_form = lambda inputs: self._codes(inputs, 0)[0]
            self.modelled.class_names = getattr(self.targets, "class_names", ())
        self._painter = Painter(self.modelled, self.recipe, *parts, self.filler)
        usual = "none" if self._bound_alone else self.recipe.augment
        self.augment = check_augment(augment or usual)
        self.distortion = self.modelled.distortion(
            self.augment, self.recipe, self._seed(3), captions
        )
        switched = any(stage.pool for stage in self.encoder.stages)
        self.objective = Objective(
            self.recipe,
            shape,
            self.head,
            switched,
            self._seed(4),
            not self.targets.head_alone,
            name="objective",
        )
        if "reconstruction" not in self.objective.means:
            self.decoder.trainable = False
        self.teacher = None
        if self.objective.has_targets and self.recipe.teacher_decay:
            followed = (self.pixel_scale, self.feature_scale, self.encoder, self.head)
            weights = [weight for part in followed if part for weight in part.weights]
            self.teacher = Teacher(weights, self.recipe.teacher_decay, name="teacher")
        self.built = True

    def _make_head(self) -> Any:
        return None

    def copy_from(self, other: "ImageVAE", *parts: str) -> None:
        """Take another model's scales, and its weights for these parts."""
        self.pixel_scale.copy_from(other.pixel_scale)
        for part in ("feature_scale", "density", *parts):
            if layer := getattr(other, part, None):
                getattr(self, part).set_weights(layer.get_weights())
        if self.solved and other.solved:
            self.solved.take(other.solved.assets, other.normal_class if other.head else None)
            self._name_the_good_class()

    def _name_the_good_class(self) -> None:
        if self.solved and self.head:
            good = self.solved.good
            self.normal_class = None if good is None else self.targets.class_names[good]

    def plain_copy(self) -> Any:
        """The same model in float32, without an `augment` layer, optimizer or teacher."""
        augment = self.augment if isinstance(self.augment, str) else "none"
        changes = {"dtype": "float32", "augment": augment, "backbone": self.backbone}
        copy = type(self).from_config(self.get_config() | changes)
        copy.copy_from(self, "encoder", "decoder", "head", "readout", "places")
        copy.copy_from(self, "mixture", "novelty_scale")
        if self.filler:
            copy.filler.copy_from(self.filler)
        copy.decider.copy_from(self.decider)
        return copy

    def for_export(self) -> Exportable:
        if (solved := self.solved) and solved.code:
            parts = solved.patches.backbone, self.pixel_scale.get(), solved.in_numpy()
            model = SolvedModel(self.get_config(), *parts)
            model.decider = self.decider
            model.novelty_threshold = float(self.novelty_scale.threshold.numpy())
            return model
        plain = self.compute_dtype == "float32" and not getattr(self, "_distribute_strategy", None)
        return self if plain else self.plain_copy()

    @property
    def defects_above(self) -> float | None:
        """The heat of novelty from which a place is a defect, if the model can tell."""
        return float(self.novelty_scale.threshold.numpy()) if self.solved else None

    def metadata(self) -> Metadata:
        about = Metadata(
            self.pixel_scale.get(), normal_class=self.normal_class, defects_above=self.defects_above
        )
        return self.decider.stating(about)

    def _note_images(self, x: Any, y: Any, grouping: Grouping | None) -> None:
        taught = np.ones(len(x), bool) if y is None else self.targets.learn(y)
        rows = known.with_relatives(taught, (grouping or Grouping.none(len(x))).units)
        earlier = "" if self.solved else self.decider.marks  # A closed form is solved afresh.
        self.decider.marks = known.adding(earlier, x, rows, self.pixel_scale.get())

    def _draws(self, draws: int | None) -> int:
        return self.recipe.draws if draws is None else check_whole(draws, "draws", 0, 1000)

    def _codes(self, inputs: Tensor, draws: int) -> tuple[Tensor, Tensor]:
        """The code's mean, and the code that the head sees."""
        self._require_encoder()
        if self.solved and self.solved.code:
            return (self.solved.code(ops, inputs),) * 2
        maps, scale = self.modelled.for_encoder(inputs)
        if draws:
            return averaging.average_codes(self.encoder, maps, scale, draws)
        mean = self.encoder.infer(maps, *scale)
        return mean, mean

    def _outputs(self, inputs: Tensor, draws: int) -> dict[str, Tensor]:
        return {"code": self._codes(inputs, draws)[0]}

    def _with_novelty(self, outputs: Answer, novelty: bool, heat: bool = True) -> Answer:
        if not novelty:
            return outputs
        self._require_summary("novelty")
        return lambda inputs: outputs(inputs) | self.seen.outputs(inputs, heat)

    def _answering_by_network(self, draws: int, novelty: bool) -> Answer:
        return self._with_novelty(lambda inputs: self._outputs(inputs, draws), novelty)

    def answering(self, draws: int | None = None, novelty: bool = False) -> Answer:
        """Give the function that an export with these settings computes, after any backbone."""
        count = self._draws(draws)
        if not self.solved:
            return self._answering_by_network(count, novelty)
        form, rule = self.solved.in_keras, self.decider.rule or Rule()
        above = self.novelty_threshold if novelty else None
        return lambda x: form(lambda rows: self._codes(rows, count)[0]).outputs(ops, x, rule, above)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        """The codes. The arguments are as in Keras."""
        return super().predict(x, *args, **kwargs) if self.method == "encoder" else self.encode(x)

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        inputs = self.modelled.unpacked(inputs)
        if training and self._in_own_step:
            with self.teacher.standing_in(inputs) if self.teacher else contextlib.nullcontext():
                return self._targets_of(inputs)
        found = self._answers_of(inputs, 0 if training else self.recipe.draws)
        return with_every_gradient(self, found) if training else found

    def _targets_of(self, inputs: Tensor) -> Tensor:
        """The outputs for clean images, which are the targets of the model's own training."""
        return self._answers_of(inputs, 0)

    def _answers_of(self, inputs: Tensor, draws: int) -> Tensor:
        return self._codes(inputs, draws)[0]

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (input_shape[0], self.decoder.code_size)

    def _loss(
        self, x: Tensor, labels: Tensor, predicted: Tensor, training: bool, weights: Tensor = None
    ) -> Tensor:
        distorted = clean = self.modelled.to_unit(self.modelled.unpacked(x))
        if training and self.distortion:
            distorted = self.distortion(clean)
        elif training and self.augment != "none":
            distorted = self.modelled.to_unit(
                self.augment(self.modelled.as_batch(x), training=True)
            )
        loss = self.objective.loss(self, clean, distorted, labels, predicted, training, weights)
        return loss + sum(ops.cast(extra, "float32") for extra in self.losses) / replicas.count()

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        return self._loss(x, None, y_pred, training)

    def _train_without_encoder(self, method: str, *data: Any) -> keras.callbacks.History:
        return chain_codes.train(self, method, *data)

    def _before_training(self, feed: Feed, stepping: bool) -> None:
        if self.solved:
            self.solved.solve(feed.y, None if feed.balanced else feed.weights, stepping)
            self._forget_traces()

    def _without_steps(self, feed: Feed, held_out: Any, callbacks: Any) -> keras.callbacks.History:
        """Callbacks see one epoch, at whose end the model is complete."""
        assert self.solved
        told = keras.callbacks.CallbackList(callbacks, add_history=True, model=self, epochs=1)
        told.on_train_begin()
        told.on_epoch_begin(0)
        self.after_training(feed, held_out)
        logs = self.solved.scores(feed.inputs, feed.y)
        if isinstance(held_out, tuple):
            logs |= {f"val_{name}": value for name, value in self.solved.scores(*held_out).items()}
        told.on_epoch_end(0, logs)
        told.on_train_end(logs)
        return self.history

    def after_training(self, feed: Feed, held_out: Any) -> None:
        rows = sample(np.arange(len(feed.inputs)), summary.SUMMARIZED)
        self._summarize(feed.inputs, rows, None, feed, held_out)

    def _summarize(
        self, inputs: Any, rows: np.ndarray, y: Any, feed: Feed | None, held_out: Any
    ) -> None:
        """Summarize these rows of the training inputs, class by class if `y` has their labels."""
        self.decider.restart()
        self.decider.usual_pixels = self.modelled.usual_pixels
        if self.solved and self.solved.solution:
            self.solved.solution.inform(self.decider)
            self._name_the_good_class()
        if self.solved or not self.summarizes:
            return
        rows = np.random.default_rng(0).permutation(rows)

        def classes_of(codes: np.ndarray) -> np.ndarray:
            if y is None:
                return np.zeros(len(codes), int)
            guesses = self.modelled.in_batches(self.head, codes).argmax(axis=1)
            return np.where(y[rows] == UNLABELED, guesses, y[rows])

        unseen = () if held_out is None or datasets.is_dataset(held_out) else held_out[0]
        folds = Folds.unlabeled((feed and feed.grouping) or Grouping.none(len(inputs)))
        units = feed.validation_units if feed else None
        self.decider.keep_novelty(*self.seen.fit(inputs, rows, classes_of, folds, unseen, units))
        if self.filler:
            self._painter.learn_to_fill(inputs, self.tunes_inpainting)

    def encode(self, x: Any, *, draws: int | None = None, method: str | None = None) -> np.ndarray:
        """The mean of each image's code, (n, code size).

        Args:
            x: Raw pixels.
            draws: How many fixed draws from the encoder to average. By default, the recipe's.
            method: For a `paper` decoder, `"gibbs"` or `"mcem"` infers the code without the
                encoder, and far more slowly. By default, the method that trained the model.
        """
        if (method := self.method if method is None else method) != "encoder":
            return chain_codes.infer(self, x, method, draws)
        count = self._draws(draws)
        return self.modelled.in_batches(
            lambda batch: self._codes(batch, count)[0], self.modelled.inputs(x)
        )

    def lower_maps(self, x: Any) -> np.ndarray:
        """Give a row for each image, of the maps below the encoder's top stage.

        Those have learned few single labels by heart, so they show which images look alike.
        """

        def of_batch(inputs: Tensor) -> Tensor:
            maps = self.modelled.to_unit(inputs) - self.encoder.centre
            for stage in self.encoder.stages[:-1]:
                maps = stage.infer(maps)
            return ops.reshape(maps, (len(inputs), -1))

        return self.modelled.in_batches(of_batch, self.modelled.inputs(x))

    def export(
        self,
        filepath: Any,
        format: str = "onnx",
        *,
        draws: int | None = None,
        novelty: bool | None = None,
        heat: bool = True,
    ) -> None:
        """Write backbone, encoder and head as one ONNX file, once it is seen to agree with Keras.

        Args:
            filepath: Where to write.
            format: Only `"onnx"`.
            draws: How many fixed draws to average, or 0 for one pass. By default, the recipe's.
            novelty: Add the outputs `novelty` and `novel`, and `heat` in a model without classes.
                By default, a classifier on a backbone has them, as does a model whose false
                alarms were set.
            heat: Whether to keep the heat map, on which any `regions` rest. A small model is
                quicker without it.
        """
        self._require_encoder()
        novelty = self.usual_novelty if novelty is None else bool(novelty)
        if novelty:
            self._require_summary("novelty")
        self._export(filepath, format, draws=self._draws(draws), novelty=novelty, heat=heat)

    def save_to_preset(
        self,
        folder: str | os.PathLike[str],
        *,
        card: Mapping[str, str] | None = None,
        overwrite: bool = True,
    ) -> None:
        """Write a folder that `from_preset` opens, from a disk or from any web server.

        It has the model without its optimizer, checksums, a card and, unless the model is on a
        backbone, the ONNX file. An `augment` layer is left out.

        Args:
            folder: Where to write. Other files there stay, and so does a README.md of your own.
            card: Text by topic, such as `"title"`, `"summary"`, `"data"`, `"terms"`, `"scores"`,
                `"cost"` and `"limits"`.
            overwrite: Whether to replace a preset that is there.
        """
        from keras_dgdn.zoo.writing import save

        save(self, Path(folder).expanduser(), {} if card is None else card, overwrite)

    def save_assets(self, folder: str) -> None:
        self.decider.save(Path(folder))
        if self.backbone:
            self.backbone.save_assets(Path(folder))
        if self.solved:
            self.solved.assets.save(Path(folder))

    def load_assets(self, folder: str | None) -> None:
        if folder:
            self.decider.load(Path(folder), len(getattr(self.targets, "class_names", ())))
        if folder and self.backbone:
            self.backbone.load_assets(Path(folder))
        if folder and self.solved:
            self.solved.take(Assets.load(Path(folder)), self.normal_class)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "dtype": self.dtype_policy.name,
            # Spelled out, so that a change of defaults leaves stored models as they are.
            "recipe": dataclasses.asdict(self.recipe),
            "architecture": self.architecture,
            "augment": keras.saving.serialize_keras_object(self.augment),
            "backbone": self.backbone and self.backbone.get_config(),
            "normal_class": self.normal_class,
            "method": self.method,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        keywords = migrating.model_config(config)
        whole = keywords.pop("has_network", True)
        found = keywords.pop("normal_class", None), keywords.pop("method", "encoder")
        model = super().from_config(keywords, custom_objects)
        model.normal_class, model.method = found
        for layer in () if whole else model._flatten_layers():  # noqa: SLF001
            layer.load_own_variables = functools.partial(_load_if_stored, layer)
        return model

    @classmethod
    def _keywords(cls, config: dict[str, Any], custom_objects: Any) -> dict[str, Any]:
        config["recipe"] = Recipe(**config["recipe"])
        if isinstance(config["augment"], dict):
            config["augment"] = keras.saving.deserialize_keras_object(
                config["augment"], custom_objects
            )
        if isinstance(config.get("backbone"), dict):
            kind = (Patches if config["recipe"].patches else Features).backbone_kind
            config["backbone"] = kind.from_config(config["backbone"], config["image_shape"])
        return config
