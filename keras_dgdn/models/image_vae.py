"""The model of images alone: section 2."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from keras_dgdn.backbones.backbone import Backbone
from keras_dgdn.backbones.cache import FeatureCache, open_cache
from keras_dgdn.inference import chains
from keras_dgdn.inference.linear_decoder import LinearDecoder
from keras_dgdn.layers import replicas
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models import architectures, averaging, precision
from keras_dgdn.models.decoder import Decoder
from keras_dgdn.models.encoder import Encoder
from keras_dgdn.models.feature_scale import FeatureScale
from keras_dgdn.models.generating import Generating
from keras_dgdn.training.augmentation import Distortion, check_augment
from keras_dgdn.training.feature_dropout import FeatureDropout
from keras_dgdn.training.objective import Objective
from keras_dgdn.training.recipes import Recipe, get_recipe
from keras_dgdn.training.teacher import Teacher


@keras.saving.register_keras_serializable(package="keras_dgdn")
class ImageVAE(Generating):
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

    _task = "images or labels"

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
        self.recipe = get_recipe(recipe, self._task == "captions", backbone is not None)
        if backbone is not None and not isinstance(backbone, Backbone):
            backbone = Backbone(backbone, self.image_shape)
        if backbone and self.recipe.pixels == "bernoulli":
            raise InputError("Expected Gaussian `pixels` with a backbone. Found: 'bernoulli'.")
        self.backbone = backbone
        modelled = backbone.map_shape(self.recipe.feature_side) if backbone else self.image_shape
        self.architecture = architecture or self._usual_network(modelled)
        stages = architectures.parse(self.architecture, modelled)
        if kwargs.get("dtype") is None and (mixed := precision.default_policy(stages)):
            self.dtype_policy = keras.dtype_policies.get(mixed)
        policy = self.dtype_policy
        self.feature_scale = backbone and FeatureScale(modelled[2], name="feature_scale")
        self.encoder = Encoder(stages, self.recipe, self._seed(0), dtype=policy, name="encoder")
        self.decoder = Decoder(stages, self.recipe, self._seed(1), dtype=policy, name="decoder")
        self.head = self._make_head()
        self._make_summaries(getattr(self.head, "classes", 1))
        usual = "none" if self._bound_alone else self.recipe.augment
        self.augment = check_augment(augment or usual)
        self.distortion = self._make_distortion()
        switched = any(stage.pool for stage in self.encoder.stages)
        self.objective = Objective(
            self.recipe,
            modelled,
            self.head,
            switched,
            self._seed(4),
            not self.two_step,
            name="objective",
        )
        if "reconstruction" not in self.objective.means:
            self.decoder.trainable = False
        self.teacher = None
        if self.objective.has_targets and self.recipe.teacher_decay:
            parts = (self.pixel_scale, self.feature_scale, self.encoder, self.head)
            weights = [weight for part in parts if part for weight in part.weights]
            self.teacher = Teacher(weights, self.recipe.teacher_decay, name="teacher")
        self.built = True

    def _usual_network(self, modelled: tuple[int, int, int]) -> str:
        if self.backbone:
            return architectures.for_features(modelled)
        table = architectures.for_captions if self._task == "captions" else architectures.choose
        return table(self.recipe.networks, modelled)

    def _make_head(self) -> Any:
        return None

    def _make_distortion(self) -> Any:
        if isinstance(self.augment, keras.layers.Layer):
            if self.backbone:
                raise InputError(
                    "Expected no `augment` layer with a backbone, whose features are cached. "
                    "Apply the layer in a dataset instead."
                )
            self.augment(ops.zeros((2, *self.image_shape)))  # Builds it.
        elif self.augment != "none" and self.backbone:
            return FeatureDropout(self.recipe.feature_dropout, self._seed(3), name="distortion")
        elif self.augment != "none":
            gentle, strength = self._task == "captions", self.recipe.augment_strength
            return Distortion(self.augment, self._seed(3), gentle, strength, name="distortion")
        return None

    def _copy_from(self, other: "ImageVAE", *parts: str) -> None:
        """Take another model's scales, and its weights for these parts."""
        for part in ("pixel_scale", "feature_scale", *parts):
            if layer := getattr(other, part, None):
                getattr(self, part).set_weights(layer.get_weights())

    def _plain_copy(self) -> Any:
        """The same model in float32, without an `augment` layer, optimizer or teacher."""
        augment = self.augment if isinstance(self.augment, str) else "none"
        changes = {"dtype": "float32", "augment": augment, "backbone": self.backbone}
        copy = type(self).from_config(self.get_config() | changes)
        copy._copy_from(self, "encoder", "decoder", "head", "mixture", "novelty_scale", "filler")
        if self.two_step:
            copy.first_step_done.assign(self.first_step_done.numpy())
        return copy

    def _feature_cache(self) -> FeatureCache:
        return open_cache(self.backbone, self.pixel_scale.get())

    def _fit_feature_scale(self, features: np.ndarray) -> None:
        rows = ops.convert_to_tensor(features)
        self.feature_scale.fit(self.backbone.as_map(rows, self.recipe.feature_side))

    def _to_unit(self, inputs: Tensor) -> Tensor:
        """What the DGDN models, on the scale of 0 to 1, for raw pixels or a backbone's features."""
        if not self.backbone:
            return self.pixel_scale.to_unit(self._as_batch(inputs))
        maps = self.backbone.as_map(self._features(inputs), self.recipe.feature_side)
        return self.feature_scale.to_unit(maps)

    def _features(self, inputs: Tensor) -> Tensor:
        if tuple(inputs.shape[1:]) == (self.backbone.size,):
            return inputs
        scale = self.pixel_scale
        return self.backbone.features(self._as_batch(inputs), scale.low, scale.high)

    def _encoder_input(self, inputs: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Maps, and the factor and offset that take them to that scale."""
        if self.backbone:
            return self._to_unit(inputs), (1.0, 0.0)
        return self._as_batch(inputs), self.pixel_scale.affine()

    def _codes(self, images: Tensor, draws: int) -> tuple[Tensor, Tensor]:
        """The code's mean, and the code that the head sees."""
        images, scale = self._encoder_input(images)
        if draws:
            return averaging.average_codes(self.encoder, images, scale, draws)
        mean = self.encoder.infer(images, *scale)
        return mean, mean

    def _outputs(self, images: Tensor, draws: int) -> dict[str, Tensor]:
        """What an export computes, by the names of its outputs."""
        return {"code": self._codes(images, draws)[0]}

    def _as_teacher(self, inputs: Tensor, training: bool | None) -> Any:
        """The scope of a pass over clean images, whose outputs are the targets in training."""
        if training and self.teacher:
            return self.teacher.standing_in(inputs)
        return contextlib.nullcontext()

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        with self._as_teacher(inputs, training):
            return self._codes(inputs, 0 if training else self.recipe.draws)[0]

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (input_shape[0], self.decoder.code_size)

    def _loss(self, x: Tensor, labels: Tensor | None, predicted: Tensor, training: bool) -> Tensor:
        distorted = clean = self._to_unit(x)
        if training and self.distortion:
            distorted = self.distortion(clean)
        elif training and self.augment != "none":
            distorted = self._to_unit(self.augment(self._as_batch(x), training=True))
        loss = self.objective.loss(self, clean, distorted, labels, predicted, training)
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

    def _infer(self, inputs: np.ndarray, method: str, draws: int | None) -> np.ndarray:
        """Codes by one of section 5.1's methods, which do without the encoder."""
        if method not in tuple(chains.METHODS) or draws is not None:
            raise InputError(
                "Expected `method` to be 'encoder', or else 'gibbs' or 'mcem' without `draws`. "
                f"Found: {method!r}."
            )
        decoder = LinearDecoder(self.decoder, self.recipe)

        def run(batch: Tensor) -> Tensor:
            pixels = ops.convert_to_numpy(self._to_unit(batch)).reshape(len(batch), -1)
            chain = chains.Chain(decoder, pixels, self.seed)
            return ops.convert_to_tensor(chains.METHODS[method](chain), "float32")

        return self._in_batches(run, inputs, 100)

    def encode(self, x: Any, *, draws: int | None = None, method: str = "encoder") -> np.ndarray:
        """The mean of each image's code, (n, code size).

        Args:
            x: Raw pixels.
            draws: How many fixed draws from the encoder to average. By default, the recipe's.
            method: For a `paper` decoder, `"gibbs"` or `"mcem"` infers the code without the
                encoder, and far more slowly.
        """
        if method != "encoder":
            return self._infer(self._inputs(x), method, draws)
        count = self._draws(draws)
        return self._in_batches(lambda batch: self._codes(batch, count)[0], self._inputs(x))

    def _export_settings(self, draws: int | None, novelty: bool) -> dict[str, Any]:
        if novelty:
            self._require_summary("novelty")
        return {"draws": self._draws(draws), "novelty": bool(novelty)}

    def export(
        self,
        filepath: Any,
        format: str = "onnx",
        *,
        draws: int | None = None,
        novelty: bool = False,
    ) -> None:
        """Write backbone, encoder and head as one ONNX file, once it is seen to agree with Keras.

        Args:
            filepath: Where to write.
            format: Only `"onnx"`.
            draws: How many fixed draws to average, or 0 for one pass. By default, the recipe's.
            novelty: Add the outputs `novelty` and `novel`. The file then holds the decoder too.
        """
        self._export(filepath, format, **self._export_settings(draws, novelty))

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
        from keras_dgdn.zoo.folders import save

        save(self, Path(folder).expanduser(), {} if card is None else card, overwrite)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "dtype": self.dtype_policy.name,
            # Spelled out, so that a change of defaults leaves stored models as they are.
            "recipe": dataclasses.asdict(self.recipe),
            "architecture": self.architecture,
            "augment": keras.saving.serialize_keras_object(self.augment),
            "backbone": self.backbone and self.backbone.get_config(),
        }

    @classmethod
    def _keywords(cls, config: dict[str, Any], custom_objects: Any) -> dict[str, Any]:
        config["recipe"] = Recipe(**config["recipe"])
        if isinstance(config["augment"], dict):
            config["augment"] = keras.saving.deserialize_keras_object(
                config["augment"], custom_objects
            )
        if isinstance(config.get("backbone"), dict):
            config["backbone"] = Backbone.from_config(config["backbone"], config["image_shape"])
        return config
